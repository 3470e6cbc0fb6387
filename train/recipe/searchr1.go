package recipe

// Search-R1 (arXiv 2503.09516) with GRPO. It departs from the paper and its code in that:
//   - the prompt and the reminder are our own words, and the retriever is the user's;
//   - the sampled tokens are trained, not a cut and re-encoded copy of their text;
//   - the answer comes from the last action alone, never from the prompt's tags;
//   - of a tag that is opened twice, the later one counts;
//   - a long observation is cut inside its passages, and a long episode is ended, not cut;
//   - one normaliser serves a whole mini-batch, whatever the micro-batches.

import (
	"context"
	"errors"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

func searchR1Preset(s *Settings, gpu bool) {
	s.Loss.KL, s.Loss.Entropy, s.Loss.DualClip = 0.001, 0.001, 0
	s.Optimizer.WarmUp = 0.285
	if gpu {
		s.Optimizer.MiniBatches = 10 // of 256 episodes
	}
}

func searchR1(_ context.Context, s Settings, env *rollout.Env, tasks []*rollout.Task) (train.Recipe, error) {
	if len(tasks) == 0 {
		return train.Recipe{}, errors.New("there are no questions to train on")
	}
	score := func(a *rollout.Attempt) {
		a.Reward = []rollout.Part{{Name: "em", Value: reward.Score(*a, reward.ExactMatch)}}
		if s.Reward.Format != (reward.Format{}) {
			a.Reward = append(a.Reward, rollout.Part{Name: "format", Value: s.Reward.Format.Of(*a)})
		}
	}
	return train.Recipe{
		Collect: func(ctx context.Context, step int) ([]rollout.Group, error) {
			return s.play(ctx, env, tasks, step, score)
		},
		Credit:    credit.GroupRelative(s.Credit.Standardize),
		Objective: s.objective(),
	}, nil
}
