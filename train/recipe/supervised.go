package recipe

import (
	"context"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

// Supervised names the recipe that imitates demonstrations.
const Supervised = "sft"

// In supervised tuning, as in reinforcement learning, only an episode's actions are trained.
var supervised = Method{
	Name:   Supervised,
	Preset: presetSupervised,
	Needs:  func(Settings) Needs { return Needs{Demonstrations: true} },
	Build:  buildSupervised,
}

func presetSupervised(s *Settings, gpu bool) {
	s.Steps = 100
	s.Questions = 32
	s.Save.Every = 50
	s.Optimizer.LearningRate = 1e-5
	s.Optimizer.WarmUp = 0.05
	if !gpu {
		s.Steps = 20
		s.Questions = 2
		s.Optimizer.LearningRate = 2e-4
	}
}

func buildSupervised(b Builder) (train.Recipe, error) {
	groups := make([]rollout.Group, len(b.Demonstrations))
	for i, attempt := range b.Demonstrations {
		groups[i] = rollout.Group{attempt}
	}
	objective := b.Settings.objective()
	objective.Likelihood = true
	objective.Temperature = 1
	collect := func(_ context.Context, step int) ([]rollout.Group, error) { return draw(b.Settings, groups, step), nil }
	return train.Recipe{Collect: collect, Objective: objective}, nil
}
