package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

// A method is a preset of the settings, and a way to build a recipe from them.
type method struct {
	preset func(s *Settings, gpu bool)
	build  func(ctx context.Context, s Settings, env *rollout.Env, tasks []*rollout.Task) (train.Recipe, error)
}

func methodNamed(name string) (method, error) {
	switch name {
	case "search-r1":
		return method{searchR1Preset, wholeEpisodes}, nil
	case "s3-r1":
		return method{s3R1Preset, wholeEpisodes}, nil
	case "stepsearch":
		return method{stepSearchPreset, wholeEpisodes}, nil
	case Supervised:
		return method{supervisedPreset, supervised}, nil
	}
	return method{}, fmt.Errorf("unknown recipe %q: this release has search-r1, s3-r1 and stepsearch", name)
}

// Loop checks the data and builds the loop that the settings describe. Supervised tuning
// takes no tasks: it reads its demonstrations from s.Data. The environment's sampler and the
// loop's learner can be set afterwards, so that bad data is refused before a model is loaded.
func (s Settings) Loop(ctx context.Context, env *rollout.Env, tasks []*rollout.Task) (*train.Loop, error) {
	m, err := methodNamed(s.Recipe)
	if err != nil {
		return nil, err
	}
	for _, task := range tasks {
		if _, err := env.Root(ctx, task, 0); err != nil {
			return nil, err
		}
	}
	recipe, err := m.build(ctx, s, env, tasks)
	if err != nil {
		return nil, err
	}
	aggregation := s.Loss.Aggregation
	aggregation.Constant = cmp.Or(aggregation.Constant, float64(s.Episode.Context))
	loop := &train.Loop{
		Recipe: recipe, Steps: s.Steps, Aggregation: aggregation,
		LearningRate: s.Optimizer.LearningRate, WarmUp: s.Optimizer.WarmUp, MiniBatches: s.Optimizer.MiniBatches,
	}
	if !recipe.Objective.Likelihood {
		loop.Correction = s.Loss.Correction
	}
	return loop, nil
}

func (s Settings) objective() lm.Objective {
	l := s.Loss
	return lm.Objective{
		Temperature: s.Temperature, ClipLow: l.ClipLow, ClipHigh: l.ClipHigh, ClipNegative: l.ClipNegative, DualClip: l.DualClip,
		Entropy: l.Entropy, KL: l.KL, KLEstimator: l.KLEstimator,
	}
}

func (s Settings) seed(labels ...any) lm.Seed { return lm.Seed(s.Seed).Derive(labels...) }

func (s Settings) random(labels ...any) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(s.seed(labels...)), 0))
}

// draw returns a step's items. Each epoch visits all of them, in an order that follows
// from the seed alone, so a resumed run needs no position.
func draw[T any](s Settings, items []T, step int) (drawn []T) {
	var order []int
	for position := (step - 1) * s.Questions; position < step*s.Questions; position++ {
		if order == nil || position%len(items) == 0 {
			order = s.random("epoch", position/len(items)).Perm(len(items))
		}
		drawn = append(drawn, items[order[position%len(items)]])
	}
	return drawn
}

// wholeEpisodes is the recipe of the methods that differ only in their settings.
func wholeEpisodes(_ context.Context, s Settings, env *rollout.Env, tasks []*rollout.Task) (train.Recipe, error) {
	if len(tasks) == 0 {
		return train.Recipe{}, errors.New("there are no questions to train on")
	}
	return s.reinforcing(func(ctx context.Context, step int) ([]rollout.Group, error) {
		return s.play(ctx, env, tasks, step)
	}), s.Reward.check(tasks)
}

// play plays a step's questions, and rewards each attempt.
func (s Settings) play(ctx context.Context, env *rollout.Env, tasks []*rollout.Task, step int) ([]rollout.Group, error) {
	drawn := draw(s, tasks, step)
	groups := make([]rollout.Group, len(drawn))
	err := rollout.Each(ctx, len(drawn), func(ctx context.Context, i int) (err error) {
		groups[i], err = env.Play(ctx, drawn[i], s.seed("play", step, i), s.Samples)
		for j := 0; err == nil && j < len(groups[i]); j++ {
			s.Reward.score(&groups[i][j])
		}
		return err
	})
	if err == nil && s.Reward.Shuffle {
		shuffle(groups, s.random("shuffle", step))
	}
	return groups, err
}

// shuffle deals out all that each attempt earned, the rewards of its turns included.
func shuffle(groups []rollout.Group, random *rand.Rand) {
	var earned [][]rollout.Part
	for _, a := range slices.Concat(groups...) {
		earned = append(earned, a.Parts())
		for _, turn := range a.Turns() {
			turn.Reward, turn.Parts = 0, nil
		}
	}
	order := random.Perm(len(earned))
	for _, group := range groups {
		for i := range group {
			group[i].Reward, order = earned[order[0]], order[1:]
		}
	}
}
