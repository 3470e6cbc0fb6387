package train

import (
	"context"
	"errors"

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
	var compared []*example // whose old log-probabilities are the trainer's, so that they show the gap
	for i, b := range batches {
		o := l.UpdateObjective()
		if i == 0 && l.startsOnPolicy() {
			o.OnPolicy = true
		}
		var u lm.Update
		batch := sequencesOf(b.trained)
		isApplied, err := l.apply(ctx, step, batch, func(ctx context.Context) (err error) {
			u, err = l.Learner.Update(ctx, batch, o, step.LearningRate)
			return err
		})
		if err != nil {
			return err
		} else if !isApplied {
			continue
		}
		updates = append(updates, u)
		if l.SamplerLogProbs && len(updates) > 1 {
			continue // the weights have moved since sampling, which is no gap
		}
		if o.OnPolicy || l.SamplerLogProbs {
			for j, logProbs := range byExample(b.trained, u.LogProbs) {
				b.trained[j].setOldLogProbs(logProbs)
			}
		}
		compared = append(compared, b.trained...)
	}
	step.Updates = len(updates)
	step.Metrics.describeUpdates(updates, l.Objective)
	if !l.Objective.Likelihood {
		step.Metrics.describeGap(compared)
	}
	return nil
}
