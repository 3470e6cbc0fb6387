package train

import (
	"context"
	"errors"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/lm"
)

// IsMidStep reports, after Run has failed, that only some of a step's updates were made. The weights are then those of no step.
func (l *Loop) IsMidStep() bool { return l.isMidStep }

// apply makes one update. After a step's first it ignores an interrupt, so that the step can be saved whole.
// One that is not finite is skipped, and its batch kept.
func (l *Loop) apply(ctx context.Context, step *Step, batch []lm.Sequence, update func(context.Context) error) (isApplied bool, err error) {
	if l.isMidStep {
		ctx = context.WithoutCancel(ctx)
	}
	err = update(ctx)
	if errors.Is(err, lm.ErrNotFinite) {
		step.skip(batch)
		return false, nil
	}
	l.isMidStep = l.isMidStep || err == nil
	return err == nil, err
}

func (s *Step) skip(batch []lm.Sequence) {
	s.Skipped = append(s.Skipped, batch...)
	s.Metrics["skipped_updates"]++
}

func (l *Loop) update(ctx context.Context, step *Step, batches []miniBatch) error {
	for _, b := range batches {
		l.Aggregation.weigh(b.all)
	}
	if l.Valuation != nil {
		if err := l.updateCritic(ctx, step, batches); err != nil || step.Number <= l.Valuation.HeadStart {
			return err
		}
	}
	return l.updatePolicy(ctx, step, policyBatches(batches))
}

func (l *Loop) updatePolicy(ctx context.Context, step *Step, batches []miniBatch) error {
	var updates []lm.Update
	var gaps []float64
	updating := progress.Start("Updating", max(l.Epochs, 1)*len(batches), "mini-batches")
	defer updating.End()
	for epoch := range max(l.Epochs, 1) {
		var applied []miniBatch
		for i, b := range batches {
			o, hasMoved := l.UpdateObjective(), len(updates) > 0
			if epoch == 0 && i == 0 && l.startsOnPolicy() {
				o.OnPolicy = true
			}
			var u lm.Update
			isApplied, err := l.apply(ctx, step, sequencesOf(b.trained), func(ctx context.Context) (err error) {
				u, err = l.updateOnce(ctx, b.trained, o, step.LearningRate, hasMoved)
				return err
			})
			updating.Done()
			if err != nil {
				return err
			} else if !isApplied {
				continue
			}
			updates = append(updates, u)
			applied = append(applied, b)
			if epoch == 0 {
				gaps = append(gaps, l.gapsIn(b.trained, u, hasMoved)...)
			}
		}
		batches = applied // one that was not finite is not tried again
	}
	step.Updates = len(updates)
	step.Metrics.describeUpdates(updates, l.Objective)
	step.Metrics.describeGap(gaps)
	return nil
}

// updateOnce is told whether the weights have moved since the step began.
func (l *Loop) updateOnce(ctx context.Context, examples []*example, o lm.Objective, rate float64, hasMoved bool) (lm.Update, error) {
	// An episode's ratio is needed at each of its tokens, which may lie in several micro-batches. So it takes a pass of its own.
	if o.Kind == lm.GSPO && !o.Likelihood && (hasMoved || l.SamplerLogProbs) {
		logProbs, err := l.Learner.Score(ctx, sequencesOf(examples), lm.Policy, o.Temperature)
		if err != nil {
			return lm.Update{}, err
		}
		for i, row := range byExample(examples, logProbs) {
			examples[i].setEpisodeLogRatio(row)
		}
	}
	u, err := l.Learner.Update(ctx, sequencesOf(examples), o, rate)
	if err == nil && o.OnPolicy {
		for i, row := range byExample(examples, u.LogProbs) {
			examples[i].setOldLogProbs(row)
		}
	}
	return u, err
}

// gapsIn lists the trainer's log-probabilities less the sampler's, where both are of the same weights.
func (l *Loop) gapsIn(examples []*example, u lm.Update, hasMoved bool) (gaps []float64) {
	switch {
	case l.scoresOldPolicy():
		for _, e := range examples {
			for i := range e.Targets {
				if x, wasSampled := e.gap(i); wasSampled {
					gaps = append(gaps, x)
				}
			}
		}
	case l.SamplerLogProbs && !hasMoved:
		for i, row := range byExample(examples, u.LogProbs) {
			for j, logProb := range row {
				gaps = append(gaps, float64(logProb-examples[i].sampled[j]))
			}
		}
	}
	return gaps
}
