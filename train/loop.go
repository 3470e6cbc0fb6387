// Package train holds the one loop that every method runs: collect, score, credit, update.
package train

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/rollout"
)

// A Recipe is all that differs between methods.
type Recipe struct {
	// Collect returns a step's attempts, rewarded. Steps count from 1. To resume exactly,
	// it must depend on nothing but the step and the weights.
	Collect   func(ctx context.Context, step int) ([]rollout.Group, error)
	Credit    credit.Estimator // nil for a likelihood objective
	Objective lm.Objective
}

// A Loop trains a learner by a recipe.
type Loop struct {
	Recipe
	Learner lm.Learner

	Steps        int
	LearningRate float64
	WarmUp       float64 // the share of the steps over which the rate rises from 0
	MiniBatches  int     // updates a step, each on whole groups
	Aggregation  Aggregation
	Correction   Correction
}

// A Step is what one turn of the loop did.
type Step struct {
	Number  int
	Groups  []rollout.Group
	Metrics Metrics
}

// UpdateObjective returns the objective as the learner is given it. With one update a step
// and no correction, old log-probabilities need no pass of their own.
func (l *Loop) UpdateObjective() lm.Objective {
	o := l.Objective
	o.OnPolicy = l.MiniBatches <= 1 && !l.Correction.isOn()
	return o
}

// Run takes the steps from first to the last, and calls after with each.
func (l *Loop) Run(ctx context.Context, first int, after func(Step) error) error {
	for number := first; number <= l.Steps; number++ {
		step, err := l.step(ctx, number)
		if err != nil {
			return fmt.Errorf("step %d: %w", number, err)
		}
		if err := after(step); err != nil {
			return err
		}
	}
	return nil
}

func (l *Loop) step(ctx context.Context, number int) (Step, error) {
	metrics := Metrics{"step": float64(number), "learning_rate": l.rate(number)}
	clock := time.Now()
	lap := func(phase string) { metrics["seconds/"+phase], clock = time.Since(clock).Seconds(), time.Now() }

	groups, err := l.Collect(ctx, number)
	if err != nil {
		return Step{}, err
	}
	examples := examplesOf(groups)
	lap("collect")

	if err := l.score(ctx, slices.Concat(examples...)); err != nil {
		return Step{}, err
	}
	lap("score")

	if l.Credit != nil {
		l.credit(examples)
		l.Correction.apply(slices.Concat(examples...), metrics)
		metrics.describeEpisodes(groups, examples)
	}
	if err := l.update(ctx, examples, metrics); err != nil {
		return Step{}, err
	}
	lap("update")
	return Step{number, groups, metrics}, nil
}

func (l *Loop) rate(step int) float64 {
	return l.LearningRate * min(1, float64(step)/max(1, math.Floor(l.WarmUp*float64(l.Steps))))
}

// score fills in the log-probabilities that the objective compares the policy with.
func (l *Loop) score(ctx context.Context, examples []*example) error {
	if len(examples) == 0 {
		return nil
	}
	o := l.UpdateObjective()
	fill := func(under lm.Weights, set func(*lm.Target, float32)) error {
		logProbs, err := l.Learner.Score(ctx, sequencesOf(examples), under, o.Temperature)
		for i, row := range logProbs {
			for j, logProb := range row {
				set(&examples[i].Targets[j], logProb)
			}
		}
		return err
	}
	if o.KL != 0 {
		if err := fill(lm.Reference, func(t *lm.Target, logProb float32) { t.ReferenceLogProb = logProb }); err != nil {
			return err
		}
	}
	if o.OnPolicy || o.Likelihood {
		return nil
	}
	return fill(lm.Policy, func(t *lm.Target, logProb float32) { t.OldLogProb = logProb })
}

func (l *Loop) credit(groups [][]*example) {
	traces := make([][]*credit.Trace, len(groups))
	for i, group := range groups {
		for _, e := range group {
			traces[i] = append(traces[i], &e.trace)
		}
	}
	l.Credit(traces)
	for _, e := range slices.Concat(groups...) {
		for i, advantage := range e.trace.Advantages {
			e.Targets[i].Advantage = float32(advantage)
		}
	}
}

func (l *Loop) update(ctx context.Context, groups [][]*example, metrics Metrics) error {
	o, count := l.UpdateObjective(), min(max(l.MiniBatches, 1), len(groups))
	var updates []lm.Update
	for i := range count {
		examples := slices.Concat(groups[i*len(groups)/count : (i+1)*len(groups)/count]...)
		batch := l.Aggregation.weigh(examples)
		update, err := l.Learner.Update(ctx, batch, o, metrics["learning_rate"])
		if err != nil {
			return err
		}
		updates = append(updates, update)
		for j := 0; o.OnPolicy && j < len(examples); j++ {
			for k, logProb := range update.LogProbs[j] {
				examples[j].Targets[k].OldLogProb = logProb
			}
		}
	}
	metrics.describeUpdates(updates, o)
	if !o.Likelihood {
		metrics.describeGap(slices.Concat(groups...))
	}
	return nil
}
