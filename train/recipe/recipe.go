package recipe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

// A method is a preset of the settings, and a way to build a recipe from them.
type method struct {
	name   string
	preset func(s *Settings, gpu bool)
	build  func(context.Context, builder) (train.Recipe, error)
}

// A builder is what a recipe is made from.
type builder struct {
	Settings
	env     *rollout.Env
	tasks   []*rollout.Task
	helpers *Helpers
}

func methods() []method {
	return []method{
		{"search-r1", searchR1Preset, wholeEpisodes},
		{"s3-r1", s3R1Preset, wholeEpisodes},
		{"stepsearch", stepSearchPreset, wholeEpisodes},
		{"slate", slatePreset, slate},
		{ZeroSearch, zeroSearchPreset, zeroSearch},
		{SearchMaster, searchMasterPreset, searchMaster},
		{Supervised, supervisedPreset, supervised},
	}
}

// Names lists the methods of reinforcement learning.
func Names() (names []string) {
	for _, m := range methods() {
		if m.name != Supervised {
			names = append(names, m.name)
		}
	}
	return names
}

func methodNamed(name string) (method, error) {
	for _, m := range methods() {
		if m.name == name {
			return m, nil
		}
	}
	return method{}, fmt.Errorf("unknown recipe %q: use %s", name, english.WordSeries(Names(), "or"))
}

// Loop checks the data and builds the loop that the settings describe. Supervised tuning
// takes no tasks: it reads its demonstrations from s.Data. The environment's sampler and the
// loop's learner can be set afterwards, so that bad data is refused before a model is loaded.
// So can the helpers, which may be nil if the settings need none.
func (s Settings) Loop(ctx context.Context, env *rollout.Env, tasks []*rollout.Task, helpers *Helpers) (*train.Loop, error) {
	helpers = cmp.Or(helpers, &Helpers{})
	m, err := methodNamed(s.Recipe)
	switch err = cmp.Or(err, s.Validate()); {
	case err != nil:
		return nil, err
	case s.Needs().Questions && s.Reward.isSilent() && !s.Reward.HasHook():
		return nil, errors.New("every weight under reward is 0, so there is nothing to learn from")
	case s.Needs().Questions && len(tasks) == 0:
		return nil, errors.New("there are no questions to train on")
	}
	for _, task := range tasks {
		if _, err := env.Root(ctx, task, 0); err != nil {
			return nil, err
		}
	}
	recipe, err := m.build(ctx, builder{s, env, tasks, helpers})
	if err != nil {
		return nil, err
	}
	aggregation := s.Loss.Aggregation
	aggregation.Constant = cmp.Or(aggregation.Constant, float64(s.Episode.Context))
	loop := &train.Loop{
		Recipe: helpers.attend(recipe, s.Needs()), Steps: s.Steps, TrainObservations: !s.Loss.MaskObservations, Aggregation: aggregation,
		LearningRate: s.Optimizer.LearningRate, WarmUp: s.Optimizer.WarmUp, MiniBatches: s.Optimizer.MiniBatches,
	}
	if recipe.Objective.Likelihood {
		return loop, nil
	}
	loop.Correction, loop.SkipSilentGroups, loop.SamplerLogProbs = s.Loss.Correction, s.Loss.SkipSilentGroups, s.Loss.usesSamplerLogProbs()
	loop.Lags = s.Sampler.Lag > 0
	// A server's kernels are not the trainer's. A ratio to the server's own probabilities allows for that already.
	if len(s.Sampler.URLs) > 0 && loop.Correction.Level == "off" && !loop.SamplerLogProbs {
		loop.Correction.Level = "token"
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
