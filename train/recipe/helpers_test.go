package recipe_test

import (
	"context"
	"testing"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// stepRewardedBy takes one step whose only reward is the helpers', which is given each attempt's place in its group.
func stepRewardedBy(t *testing.T, parts func(place int) []rollout.Part, sets ...string) (taken train.Step, err error) {
	t.Helper()
	s := mustLoad(t, terse, append(sets, "reward.em=0", "samples=4")...)
	helpers := &recipe.Helpers{}
	loop, err := s.Loop(t.Context(), scripted.Env(guesser(), scripted.Finds()), tasksNamed("ab"), helpers)
	if err != nil {
		return train.Step{}, err
	}
	loop.Learner = &scripted.Learner{}
	if parts != nil {
		helpers.Reward = func(_ context.Context, _ int, group rollout.Group) error {
			for i := range group {
				group[i].Reward = parts(i)
			}
			return nil
		}
	}
	err = loop.Run(t.Context(), 1, func(step train.Step) error {
		taken = step
		return nil
	})
	return taken, err
}

func TestRewardsThatDifferByRoundingAreNoSignal(t *testing.T) {
	for name, c := range map[string]struct {
		odd, even []float64
		signal    int
	}{
		"a sum":          {[]float64{0.1, 0.2}, []float64{0.3}, 0},
		"a difference":   {[]float64{0.1, 0.2, -0.3}, []float64{0}, 0},
		"float32":        {[]float64{float64(float32(0.3))}, []float64{0.3}, 0},
		"a small reward": {[]float64{0.30001}, []float64{0.3}, 1},
	} {
		earn := func(place int) (parts []rollout.Part) {
			for _, value := range [][]float64{c.even, c.odd}[place%2] {
				parts = append(parts, rollout.Part{Name: "own", Value: value})
			}
			return parts
		}
		for _, estimator := range []string{"grpo", "rloo", "reinforce"} {
			step, err := stepRewardedBy(t, earn, "refills=1", "credit.estimator="+estimator)
			hasAdvantages := step.Metrics["advantage/nonzero_rate"] > 0 && estimator != "reinforce"
			if err != nil || step.SignalGroups != c.signal || len(step.Groups) != 2-c.signal ||
				step.Metrics["zero_variance_groups"] != float64(1-c.signal) || hasAdvantages && c.signal == 0 {
				t.Errorf("%s, by %s: %d groups, %v, and the error %v", name, estimator, len(step.Groups), step.Metrics, err)
			}
		}
	}
}

func TestTheHelpersRewardMayBeTheOnlyOne(t *testing.T) {
	byPlace := func(place int) []rollout.Part { return []rollout.Part{{Name: "own", Value: float64(place)}} }
	if step, err := stepRewardedBy(t, byPlace); err != nil || step.Metrics["reward"] != 1.5 {
		t.Errorf("got %v and %v", step.Metrics, err)
	}
	_, err := stepRewardedBy(t, nil)
	expectError(t, err, "every weight under reward is 0")
}
