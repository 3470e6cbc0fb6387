package recipe

import (
	"context"
	"errors"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

// Supervised names the recipe that imitates demonstrations. As in reinforcement learning,
// only their actions are trained.
const Supervised = "sft"

func supervisedPreset(s *Settings, gpu bool) {
	s.Steps, s.Questions, s.Save.Every = 100, 32, 50
	s.Optimizer.LearningRate, s.Optimizer.WarmUp = 1e-5, 0.05
	if !gpu {
		s.Steps, s.Questions, s.Optimizer.LearningRate = 20, 2, 2e-4
	}
}

func supervised(ctx context.Context, b builder) (train.Recipe, error) {
	s, env := b.Settings, *b.env
	env.ProposerPrompt = s.SelfPlay.Prompt
	var groups []rollout.Group
	for _, path := range s.Data {
		attempts, err := env.ReadDemonstrations(ctx, path)
		if err != nil {
			return train.Recipe{}, err
		}
		for _, attempt := range attempts {
			groups = append(groups, rollout.Group{attempt})
		}
	}
	if len(groups) == 0 {
		return train.Recipe{}, errors.New("there are no demonstrations to train on")
	}
	objective := s.objective()
	objective.Likelihood, objective.Temperature = true, 1
	return train.Recipe{
		Collect:   func(_ context.Context, step int) ([]rollout.Group, error) { return draw(s, groups, step), nil },
		Objective: objective,
	}, nil
}
