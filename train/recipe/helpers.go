package recipe

import (
	"context"
	"errors"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
)

// Helpers are what a recipe asks beside the policy: a second model, which is not trained, and a reward hook.
type Helpers struct {
	Chat  *chat.Client // the simulator, or the model behind the judge
	Judge judge.Judge
	// Reward adds terms of the user's own to a group that has its built-in ones.
	Reward func(ctx context.Context, step int, group rollout.Group) error
}

// attend makes a recipe check its helpers before each step, and report their work after it.
func (h *Helpers) attend(r train.Recipe, in Inputs) train.Recipe {
	needs := in.Settings.Needs()
	collect, report := r.Collect, r.Report
	var before chat.Usage
	r.Collect = func(ctx context.Context, step int) ([]rollout.Group, error) {
		if err := in.CheckRewarded(h); err != nil {
			return nil, err
		}
		if needs.Judge && h.Judge == nil {
			return nil, errors.New("these settings need a judge: give the loop one, as Helpers.Judge")
		}
		if needs.Chat && h.Chat == nil {
			return nil, errors.New("these settings need a second model, as a judge or a simulator: give the loop one, as Helpers.Chat")
		}
		if h.Chat != nil {
			before = h.Chat.Usage()
		}
		return collect(ctx, step)
	}
	r.Report = func(step *train.Step) {
		if report != nil {
			report(step)
		}
		if h.Chat == nil {
			return
		}
		now := h.Chat.Usage()
		step.Metrics["chat/requests"] = float64(now.Asked - before.Asked)
		step.Metrics["chat/failed"] = float64(now.Failed - before.Failed)
		step.Metrics["chat/unreadable"] = float64(now.Unreadable - before.Unreadable)
		step.Metrics["chat/prompt_tokens"] = float64(now.PromptTokens - before.PromptTokens)
		step.Metrics["chat/reply_tokens"] = float64(now.ReplyTokens - before.ReplyTokens)
	}
	return r
}

// leaveOutIfUnjudged leaves an attempt out if the error is that the judge gave no verdict, and returns any other error.
func leaveOutIfUnjudged(a *rollout.Attempt, err error) error {
	if errors.Is(err, lm.ErrNoReply) {
		a.Fail(err)
		return nil
	}
	return err
}
