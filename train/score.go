package train

import (
	"context"
	"errors"
	"slices"

	"github.com/forage/forage/model/lm"
)

// prepare gives the examples their advantages and log-probabilities, and returns them as mini-batches.
// Only what credit reads is scored before it, so that skipped groups cost as little as they can.
func (l *Loop) prepare(ctx context.Context, groups [][]*example, step *Step) ([]miniBatch, error) {
	if err := l.scoreForCredit(ctx, slices.Concat(groups...)); err != nil {
		return nil, err
	}
	if l.Credit != nil {
		l.credit(groups, step)
	}
	batches := l.split(groups)
	if err := l.scoreForUpdates(ctx, batches); err != nil {
		return nil, err
	}
	if !l.Objective.Likelihood {
		l.Correction.apply(l.weighted(batches), step.Metrics)
		step.describeSilence(groups, l.SkipSilentGroups)
	}
	return batches, nil
}

func (l *Loop) scoreForCredit(ctx context.Context, examples []*example) error {
	if len(examples) == 0 {
		return nil
	}
	if err := l.readSampler(examples); err != nil {
		return err
	}
	if l.Valuation != nil {
		if err := l.value(ctx, examples); err != nil {
			return err
		}
	}
	if l.RewardKL != 0 {
		if err := l.score(ctx, examples, lm.Reference); err != nil {
			return err
		}
	}
	if l.Teacher != nil {
		if err := l.askTeacher(ctx, examples); err != nil {
			return err
		}
	}
	if l.creditReadsOldPolicy() && l.scoresOldPolicy() {
		return l.score(ctx, examples, lm.Policy)
	}
	return nil
}

func (l *Loop) creditReadsOldPolicy() bool { return l.RewardKL != 0 || l.Teacher != nil }

// scoreForUpdates scores what scoreForCredit has not.
func (l *Loop) scoreForUpdates(ctx context.Context, batches []miniBatch) error {
	if l.NeedsReference() && l.RewardKL == 0 {
		if err := l.score(ctx, trainedIn(batches), lm.Reference); err != nil {
			return err
		}
	}
	if l.creditReadsOldPolicy() {
		return nil
	}
	switch updated := policyBatches(batches); {
	case l.startsOnPolicy() && len(updated) > 0:
		return l.score(ctx, trainedIn(updated[1:]), lm.Policy)
	case l.scoresOldPolicy():
		return l.score(ctx, l.weighted(batches), lm.Policy)
	}
	return nil
}

// scoresOldPolicy reports whether the objective has old log-probabilities, and they are the trainer's.
func (l *Loop) scoresOldPolicy() bool { return !l.Objective.Likelihood && !l.SamplerLogProbs }

// startsOnPolicy reports whether a step's first update takes the old log-probabilities from its
// own forward pass, as it can unless something reads them sooner.
func (l *Loop) startsOnPolicy() bool {
	return l.scoresOldPolicy() && !l.Correction.isOn() && !l.creditReadsOldPolicy()
}

// weighted returns the examples that need importance weights. Skipped groups are among them where they
// bear on the others: their weights are part of the step's mean, and their rejected tokens leave a normaliser.
func (l *Loop) weighted(batches []miniBatch) (examples []*example) {
	needsMean := l.Correction.Normalize && len(policyBatches(batches)) > 0
	for _, b := range batches {
		hasUpdate := len(b.trained) > 0 || l.Valuation != nil
		if needsMean || hasUpdate && l.Correction.RejectAbove > 0 {
			examples = append(examples, b.all...)
		} else {
			examples = append(examples, b.trained...)
		}
	}
	return examples
}

// readSampler checks that the sampler's log-probabilities are there if the loss depends on them,
// and makes them the old ones if the loop asks for that.
func (l *Loop) readSampler(examples []*example) error {
	if l.Objective.Likelihood || !l.SamplerLogProbs && !l.Correction.isOn() {
		return nil
	}
	for _, e := range examples {
		if e.lacksLogProbs {
			return errors.New("an attempt lacks the sampler's log-probabilities: give every token of an action one, " +
				"or set loss.old_logprobs=trainer and loss.correction.level=off")
		}
		if l.SamplerLogProbs {
			e.setOldLogProbs(e.sampled)
		}
	}
	return nil
}

func (l *Loop) score(ctx context.Context, examples []*example, under lm.Weights) error {
	if len(examples) == 0 {
		return nil
	}
	logProbs, err := l.Learner.Score(ctx, sequencesOf(examples), under, l.Objective.Temperature)
	if err != nil {
		return err
	}
	for i, row := range byExample(examples, logProbs) {
		if under == lm.Reference {
			examples[i].setReferenceLogProbs(row)
		} else {
			examples[i].setOldLogProbs(row)
		}
	}
	return nil
}
