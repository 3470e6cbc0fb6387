package run

import (
	"cmp"
	"context"
	"fmt"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/eval"
)

// evaluateIfDue scores the held-out questions, and adds the result to the step's metrics.
func (r *training) evaluateIfDue(ctx context.Context) error {
	s := r.settings
	if r.models.Evaluate == nil || !r.isDue(cmp.Or(s.Eval.Every, s.Save.Every)) {
		return nil
	}
	result, err := r.models.Evaluate(ctx, eval.Job{Settings: s.Eval, Mode: eval.Agent, Seed: lm.Seed(s.Seed), Match: s.Reward.Match})
	if err != nil {
		return fmt.Errorf("evaluating: %w", err)
	}
	r.progress.HeldOut = &result
	r.metrics["eval/em"] = result.EM
	r.metrics["eval/f1"] = result.F1
	r.metrics["eval/searches"] = result.Searches
	r.metrics["eval/format_rate"] = result.FormatRate
	if result.Recall != nil {
		r.metrics["eval/recall"] = *result.Recall
	}
	for source, share := range result.BySource {
		r.metrics["eval/em/"+source] = share.EM
	}
	return nil
}

// score is what the best checkpoint is chosen by: held-out exact match or, with no such data, the reward of the last steps.
// It is nil for a step that has neither.
func (r *training) score() *float64 {
	if r.progress.HeldOut != nil {
		return new(r.progress.HeldOut.EM)
	}
	if reward, isRewarded := r.guard.Mean("reward"); isRewarded && r.models.Evaluate == nil {
		return &reward
	}
	return nil
}
