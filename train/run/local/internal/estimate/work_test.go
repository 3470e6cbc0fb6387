package estimate

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A countingLearner counts the sequences that go through the policy, the reference and the critic.
type countingLearner struct {
	scripted.Learner
	scored, updated int
}

func (l *countingLearner) Score(ctx context.Context, batch []lm.Sequence, under lm.Weights, temperature float64) ([][]float32, error) {
	l.scored += len(batch)
	return l.Learner.Score(ctx, batch, under, temperature)
}

func (l *countingLearner) Update(ctx context.Context, batch []lm.Sequence, o lm.Objective, rate float64) (lm.Update, error) {
	l.updated += len(batch)
	return l.Learner.Update(ctx, batch, o, rate)
}

func (l *countingLearner) Values(ctx context.Context, batch []lm.Sequence) ([][]float32, error) {
	return l.Score(ctx, batch, lm.Policy, 1)
}

func (l *countingLearner) UpdateValues(_ context.Context, batch []lm.Sequence, _, _ float64) (lm.ValueUpdate, error) {
	l.updated += len(batch)
	return lm.ValueUpdate{GradientNorm: 1}, nil
}

func TestAnEstimateCountsThePassesThatTheLoopMakes(t *testing.T) {
	for _, sets := range []string{
		"", "loss.kl=0 optimizer.mini_batches=1", "loss.kl_in=reward", "loss.old_logprobs=sampler", "loss.correction.level=token",
		"credit.estimator=ppo", "credit.estimator=ppo loss.kl_in=loss", "sampler.urls=http://127.0.0.1:1",
	} {
		overrides, err := recipe.ParseArgs(strings.Fields("questions=20 samples=2 steps=1 episode.context=4096 " + sets))
		check(t, err)
		s, err := recipe.Load(true, overrides...)
		check(t, err)
		env := scripted.Env(scripted.Says("<answer> a </answer>"), scripted.Finds())
		loop, err := s.Loop(t.Context(), env, []*rollout.Task{scripted.Task("?")}, nil)
		check(t, err)
		learner := &countingLearner{}
		loop.Learner, loop.Critic = learner, learner
		check(t, loop.Run(t.Context(), 1, func(train.Step) error { return nil }))

		groups := slices.Repeat([]sampleGroup{{episodes: make([]lm.Sequence, s.Samples), isTrained: true}}, s.Questions)
		work := Step{groups: groups}.Work(s)
		scored, updated := len(slices.Concat(work.Scored...)), len(slices.Concat(work.Updates...))
		if scored != learner.scored || updated != learner.updated {
			t.Errorf("%q: the estimate scores %d and trains %d, and the loop %d and %d",
				sets, scored, updated, learner.scored, learner.updated)
		}
	}
}
