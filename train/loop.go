// Package train holds the one loop that every method runs: play and reward episodes, turn the rewards into
// advantages, compute the old and the reference log-probabilities (which is called scoring), and update the model.
package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A Recipe is all that differs between methods.
type Recipe struct {
	// Collect returns a step's attempts, rewarded. Steps count from 1. To resume exactly,
	// it must depend on nothing but the step and the weights.
	Collect   func(ctx context.Context, step int) ([]rollout.Group, error)
	Credit    credit.Estimator // nil for a likelihood objective
	Objective lm.Objective
	// RewardKL times a token's log-ratio of the policy to the reference is taken from its reward.
	RewardKL float64
	// Valuation is nil unless Credit reads a critic's values.
	Valuation *Valuation
	// Report, if set, adds to a finished step what only the recipe knows.
	Report func(*Step)
}

// A Loop trains a learner by a recipe.
type Loop struct {
	Recipe
	Learner lm.Learner
	Critic  lm.Critic // needed only with a Valuation

	Steps             int
	LearningRate      float64
	WarmUp            float64 // the share of the steps over which the rate rises from 0
	MiniBatches       int     // updates a step, each on whole groups
	Aggregation       Aggregation
	Correction        Correction
	TrainObservations bool // an ablation: treat what the tools replied as if it had been sampled

	// SkipSilentGroups keeps the policy from training on groups whose advantages are all zero.
	// The other tokens stay in their mini-batches and keep their weights.
	SkipSilentGroups bool
	// SamplerLogProbs takes the old log-probabilities from the sampler, in every update.
	// It must have sampled at the objective's temperature.
	SamplerLogProbs bool

	// Lags has the next step collected while this one is scored and trained, by a sampler that keeps weights of its own.
	// Its episodes are then one step old, which the Correction or SamplerLogProbs must allow for. Calls of Collect never
	// overlap each other or Run's after, and Report follows its Collect at once, before the step is trained.
	Lags bool
	// Publish, if set, gives such a sampler the policy. It is called before each Collect, and never during an update.
	Publish func(context.Context) error

	Epochs  int      // passes over a step's mini-batches; 0 is one
	Decay   Decay    // of the policy's and the critic's learning rates, after their warm-ups
	Teacher *Teacher // nil unless one is distilled

	// Match is the rule by which the metrics count an answer as right.
	Match reward.Match

	isMidStep bool
}

// A Step is what one turn of the loop did.
type Step struct {
	Number  int
	Groups  []rollout.Group
	Metrics Metrics

	LearningRate  float64 // the policy's
	Updates       int     // of the policy
	SignalGroups  int     // whose advantages favour some attempt
	SkippedGroups int     // by SkipSilentGroups
	SampledTokens int64   // which the loop cannot see: a recipe's Report counts them

	Dropped []rollout.Group // played, but not handed to the loop
	Tasks   []any           // new questions, as rows of a question file
	Skipped []lm.Sequence   // of the updates that were not finite
	Note    string          // for the user
}

// UpdateObjective returns the objective of a step's last update, for which the learner can be warmed up. It is OnPolicy if
// that is also the first update, and nothing needs the old log-probabilities sooner: the update's own forward pass then gives them.
func (l *Loop) UpdateObjective() lm.Objective {
	o := l.Objective
	o.OnPolicy = l.MiniBatches <= 1 && l.Epochs <= 1 && !l.Correction.isOn() && !l.creditReadsOldPolicy() && !l.SamplerLogProbs
	return o
}

// NeedsReference reports whether the learner will be asked to score under lm.Reference.
func (r Recipe) NeedsReference() bool { return r.Objective.KL != 0 || r.RewardKL != 0 }

// Run takes the steps from first to the last, and calls after with each.
func (l *Loop) Run(ctx context.Context, first int, after func(Step) error) error {
	if err := l.validate(); err != nil {
		return err
	}
	var next *collection // if it was collected during the last step
	for number := first; number <= l.Steps; number++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		current := next
		if current == nil {
			current = l.startCollecting(ctx, number, 0)
		}
		var err error
		if next, err = l.step(ctx, current); err != nil {
			return fmt.Errorf("step %d: %w", number, err)
		}
		l.isMidStep = false
		if err := after(current.Step); err != nil {
			return err
		}
	}
	return nil
}

// validate refuses what would train on nothing, or on infinite weights. Parts that are left out are off.
func (l *Loop) validate() error {
	switch {
	case l.Collect == nil:
		return errors.New("a loop needs a Collect function")
	case l.Learner == nil:
		return errors.New("a loop needs a Learner")
	case l.Credit == nil && !l.Objective.Likelihood:
		return errors.New("a loop needs Credit, unless Objective.Likelihood is set")
	case l.Valuation != nil && l.Critic == nil:
		return errors.New("a loop with a Valuation needs a Critic")
	case l.Aggregation.Mode == SeqMeanTokenSumNorm && !(l.Aggregation.Constant > 0):
		return errors.New("a loop whose Aggregation.Mode is " + SeqMeanTokenSumNorm + " needs a positive Constant to divide by")
	case l.Objective.Likelihood && l.SkipSilentGroups:
		return errors.New("a loop with Objective.Likelihood has no advantages, so it takes no SkipSilentGroups")
	case l.Objective.Likelihood && l.SamplerLogProbs:
		return errors.New("a loop with Objective.Likelihood has no old log-probabilities, so it takes no SamplerLogProbs")
	case l.Teacher != nil && (l.Objective.Likelihood || l.Teacher.Score == nil):
		return errors.New("a loop with a Teacher needs its Score function, and advantages, which Objective.Likelihood lacks")
	case l.SamplerLogProbs && l.Correction.isOn():
		return errors.New("a loop with SamplerLogProbs takes no Correction, since PPO's ratio is then itself the importance weight")
	case l.Lags && !l.SamplerLogProbs && !l.Correction.isOn():
		return errors.New("a loop that Lags needs a Correction or SamplerLogProbs, since older weights sampled its episodes")
	case l.SamplerLogProbs && l.TrainObservations:
		return errors.New("a loop with SamplerLogProbs cannot train observations, which were not sampled: turn TrainObservations off")
	}
	if l.Correction != (Correction{}) {
		if err := l.Correction.Validate(); err != nil {
			return fmt.Errorf("the loop's Correction: %w", err)
		}
	}
	if err := l.Decay.Validate(); err != nil {
		return fmt.Errorf("the loop's Decay: %w", err)
	}
	aggregation := Aggregation{Mode: cmp.Or(l.Aggregation.Mode, TokenMean)}
	if err := aggregation.Validate(); err != nil {
		return fmt.Errorf("the loop's Aggregation: %w", err)
	}
	return nil
}

// step trains on a collection. If the loop lags, it returns the next one, which has ended, though perhaps in failure.
func (l *Loop) step(ctx context.Context, current *collection) (next *collection, err error) {
	if err := current.wait(); err != nil {
		return nil, err
	}
	if !l.Lags {
		err := l.train(ctx, &current.Step)
		if err == nil && l.Report != nil {
			l.Report(&current.Step)
		}
		return nil, err
	}
	if current.Number == l.Steps {
		return nil, l.train(ctx, &current.Step)
	}

	collecting, cancel := context.WithCancel(ctx)
	defer cancel()
	next = l.startCollecting(collecting, current.Number+1, 1)
	if err = l.train(ctx, &current.Step); err != nil {
		cancel()
	}
	start := time.Now()
	_ = next.wait() // a failure belongs to the next step, so that this one is kept
	current.Metrics["seconds/wait"] = time.Since(start).Seconds()
	return next, err
}

// train scores a step's episodes, and makes its updates.
func (l *Loop) train(ctx context.Context, step *Step) error {
	start := time.Now()
	examples := examplesOf(step.Groups, l.TrainObservations)
	batches, err := l.prepare(ctx, examples, step)
	if errors.Is(err, lm.ErrNotFinite) {
		step.skip(sequencesOf(slices.Concat(examples...)))
	} else if err != nil {
		return err
	}
	step.Metrics["seconds/score"] = time.Since(start).Seconds()

	start = time.Now()
	err = l.update(ctx, step, batches)
	step.Metrics["seconds/update"] = time.Since(start).Seconds()
	return err
}

func (l *Loop) credit(groups [][]*example, step *Step) {
	metrics := step.Metrics
	examples := slices.Concat(groups...)
	if l.Valuation == nil {
		metrics.describeGroups(groups)
	}
	rewardsDiffer := !earnTheSame(examples)
	if l.RewardKL != 0 {
		l.chargeKL(examples, metrics)
	}
	traces := make([][]*credit.Trace, len(groups))
	for i, group := range groups {
		for _, e := range group {
			traces[i] = append(traces[i], &e.trace)
		}
	}
	l.Credit(traces)
	for _, e := range examples {
		e.takeAdvantages(l.Teacher)
		for i, target := range e.trace.Returns {
			e.Targets[i].Return = float32(target)
		}
	}
	metrics.describeAdvantages(examples)
	metrics.describeTeacher(examples)
	step.SignalGroups = countSignal(groups, rewardsDiffer || l.Teacher != nil)
	metrics["signal_groups"] = float64(step.SignalGroups)
}

func (l *Loop) chargeKL(examples []*example, metrics Metrics) {
	var kl mean
	for _, e := range examples {
		for i, t := range e.Targets {
			logRatio := float64(t.OldLogProb - t.ReferenceLogProb)
			e.trace.Rewards[i] -= l.RewardKL * logRatio
			kl.add(logRatio)
		}
	}
	metrics["kl"] = kl.value()
}
