package recipe

import (
	"context"
	"slices"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

// wholeEpisodes is the recipe of the methods that differ only in their settings.
func wholeEpisodes(_ context.Context, b builder) (train.Recipe, error) {
	return b.reinforcing(func(ctx context.Context, step int) ([]rollout.Group, error) {
		return b.play(ctx, step, func(*rollout.Task) *rollout.Env { return b.env })
	}), b.Reward.check(b.tasks)
}

// play plays a step's questions, and rewards each attempt.
func (b builder) play(ctx context.Context, step int, envOf func(*rollout.Task) *rollout.Env) ([]rollout.Group, error) {
	drawn := draw(b.Settings, b.tasks, step)
	groups := make([]rollout.Group, len(drawn))
	err := rollout.Each(ctx, len(drawn), func(ctx context.Context, i int) (err error) {
		if groups[i], err = envOf(drawn[i]).Play(ctx, drawn[i], b.seed("play", step, i), b.Samples); err != nil {
			return err
		}
		return rollout.Each(ctx, b.Samples, func(ctx context.Context, j int) error {
			a := &groups[i][j]
			if a.Failure != "" {
				return nil
			}
			if b.Reward.score(a); b.Reward.Judge == (Judged{}) {
				return nil
			}
			return b.rateTurns(ctx, b.helpers.Judge, a)
		})
	})
	if err != nil {
		return nil, err
	}
	return b.shuffled(groups, step), nil
}

// shuffled deals out all that each attempt earned, the rewards of its turns included, if the settings ask for that control.
func (s Settings) shuffled(groups []rollout.Group, step int) []rollout.Group {
	if !s.Reward.Shuffle {
		return groups
	}
	var rewarded []*rollout.Attempt
	var earned [][]rollout.Part
	for _, group := range groups {
		for i, a := range group {
			if a.Failure == "" && a.Role != rollout.Trunk {
				rewarded, earned = append(rewarded, &group[i]), append(earned, a.Parts())
			}
		}
	}
	for i, from := range s.random("shuffle", step).Perm(len(earned)) {
		rewarded[i].Reward = slices.Clone(earned[from])
		for _, turn := range rewarded[i].Turns() {
			turn.Reward, turn.Parts = 0, nil
		}
	}
	return groups
}
