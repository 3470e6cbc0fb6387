package recipe

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/rollout"
)

// A Builder is what a method makes its recipe from. Its methods are the parts that the built-in methods share.
type Builder struct {
	Settings       Settings
	Tasks          []*rollout.Task
	Demonstrations []rollout.Attempt
	Env            *rollout.Env
	Helpers        *Helpers
}

// A Draw is one question of a step.
type Draw struct {
	Step int
	Task *rollout.Task
	Seed lm.Seed // follows from the run's seed, the step and the question's place in it, so that a run can be resumed
}

// EachQuestion returns a recipe's Collect that draws a step's questions, and calls play for all of them at once.
// It also does what the settings refills and reward.shuffle ask for.
func (b Builder) EachQuestion(
	play func(context.Context, Draw) (rollout.Group, error),
) func(ctx context.Context, step int) ([]rollout.Group, error) {
	return func(ctx context.Context, step int) (groups []rollout.Group, err error) {
		drawn := draw(b.Settings, b.Tasks, step)
		for round := 0; len(drawn) > 0; round++ {
			first := len(groups)
			groups = append(groups, make([]rollout.Group, len(drawn))...)
			sampling := progress.Start("Sampling", len(drawn), "questions")
			err := rollout.Each(ctx, len(drawn), func(ctx context.Context, i int) (err error) {
				defer sampling.Done()
				groups[first+i], err = play(ctx, Draw{Step: step, Task: drawn[i], Seed: b.Settings.seed("play", step, first+i)})
				return err
			})
			sampling.End()
			if err != nil {
				return nil, err
			}
			if round == b.Settings.Refills {
				break
			}
			drawn = b.refill(groups, first, step)
		}
		return b.Settings.shuffled(groups, step), nil
	}
}

// refill leaves out each group from the first on that has no signal, and draws a question in its place.
// Such a group still counts in the metrics.
func (b Builder) refill(groups []rollout.Group, first, step int) (drawn []*rollout.Task) {
	for i := first; i < len(groups); i++ {
		if hasSignal(groups[i]) {
			continue
		}
		for j := range groups[i] {
			groups[i][j].Excluded = true
		}
		drawn = append(drawn, b.Tasks[b.Settings.random("refill", step, i).IntN(len(b.Tasks))])
	}
	return drawn
}

func hasSignal(group rollout.Group) bool {
	var totals []float64
	for _, a := range group {
		if a.Excluded {
			continue
		}
		own := slices.Concat(a.TurnAdvantages, slices.Concat(a.TokenAdvantages...))
		if slices.ContainsFunc(own, func(advantage float64) bool { return advantage != 0 }) {
			return true
		}
		totals = append(totals, a.Total())
	}
	return !credit.AreEqual(totals)
}

// Reward gives whole episodes the rewards that the settings under reward describe: the built-in terms, a judge's and a hook's.
func (b Builder) Reward(ctx context.Context, step int, group rollout.Group) error {
	err := rollout.Each(ctx, len(group), func(ctx context.Context, i int) error {
		a := &group[i]
		if a.Failure != "" {
			return nil
		}
		b.Settings.Reward.score(a)
		if b.Settings.Reward.Judge == (Judged{}) {
			return nil
		}
		return b.Settings.rateTurns(ctx, b.Helpers.Judge, a)
	})
	if err != nil {
		return err
	}
	return b.addHookReward(ctx, step, group)
}

func (b Builder) addHookReward(ctx context.Context, step int, group rollout.Group) error {
	if b.Helpers.Reward == nil {
		if b.Settings.Reward.HasHook() {
			return errors.New("reward.command or reward.url names a reward hook: give it to the loop, as Helpers.Reward")
		}
		return nil
	}
	err := b.Helpers.Reward(ctx, step, group)
	if b.Settings.Reward.Shuffle && slices.ContainsFunc(group, rollout.Attempt.HasOwnAdvantages) {
		return errors.New("reward.shuffle does not work with a hook that returns turn_advantages or token_advantages: turn one of them off")
	}
	return err
}

// shuffled gives each attempt all that another earned, the rewards of its turns included, if reward.shuffle is set.
func (s Settings) shuffled(groups []rollout.Group, step int) []rollout.Group {
	if !s.Reward.Shuffle {
		return groups
	}
	var rewarded []*rollout.Attempt
	var earned [][]rollout.Part
	for _, group := range groups {
		for i, a := range group {
			if a.Failure == "" && a.Role != rollout.Trunk {
				rewarded = append(rewarded, &group[i])
				earned = append(earned, a.Parts())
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

func (s Settings) seed(labels ...any) lm.Seed { return lm.Seed(s.Seed).Derive(labels...) }

func (s Settings) random(labels ...any) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(s.seed(labels...)), 0))
}

// draw returns a step's items. Each epoch visits all of them, in an order that follows from the seed,
// so resuming needs only the seed and the step.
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
