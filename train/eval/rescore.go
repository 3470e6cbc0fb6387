package eval

import (
	"context"
	"slices"
	"strings"

	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A Rescoring holds sums over saved episodes. Whole ones count under "em", "f1", "substring" and "format_rate"; those that were
// rewarded, under "saved_reward" and, if there is a new one, under "reward" and "reward/NAME".
type Rescoring struct {
	Whole, Rewarded int
	Match           reward.Match
	sums            map[string]float64
}

// Add scores a step's episodes. taskOf may return nil. newReward, which may be nil, gets each group without its old rewards.
func (r *Rescoring) Add(
	ctx context.Context,
	episodes []rollout.Episode,
	taskOf func(rollout.Record) *rollout.Task,
	newReward func(context.Context, rollout.Group) error,
) error {
	if r.sums == nil {
		r.sums = map[string]float64{}
	}
	var groups []rollout.Group
	previous := -1
	for _, e := range episodes {
		a, err := e.Attempt(taskOf(e.Record))
		if err != nil {
			return err
		}
		if a.Role == "" && a.Last.End != rollout.SearchFailed || a.Role == rollout.Trunk {
			r.Whole++
			r.sums["em"] += reward.Score(a, r.Match.ExactMatch)
			r.sums["f1"] += reward.Score(a, r.Match.F1)
			r.sums["substring"] += reward.Score(a, r.Match.SubstringMatch)
			r.sums["format_rate"] += wellFormed(a)
		}
		if a.Role == rollout.Trunk || a.Failure != "" {
			continue
		}
		r.Rewarded++
		r.sums["saved_reward"] += a.Total()
		a.Reward = nil
		for _, turn := range a.Turns() {
			turn.Reward, turn.Parts = 0, nil
		}
		if e.Group != previous {
			groups = append(groups, nil)
			previous = e.Group
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], a)
	}
	if newReward == nil {
		return nil
	}
	err := rollout.Each(ctx, len(groups), func(ctx context.Context, i int) error { return newReward(ctx, groups[i]) })
	for _, a := range slices.Concat(groups...) {
		r.sums["reward"] += a.Total()
		for _, part := range a.Parts() {
			r.sums["reward/"+part.Name] += part.Value
		}
	}
	return err
}

// Merge adds another's episodes.
func (r *Rescoring) Merge(other Rescoring) {
	r.Whole += other.Whole
	r.Rewarded += other.Rewarded
	if r.sums == nil {
		r.sums = map[string]float64{}
	}
	for name, sum := range other.sums {
		r.sums[name] += sum
	}
}

// Means gives each sum over its count, and the whole episodes as "n".
func (r Rescoring) Means() map[string]float64 {
	means := map[string]float64{"n": float64(r.Whole)}
	for name, sum := range r.sums {
		count := r.Whole
		if strings.Contains(name, "reward") {
			count = r.Rewarded
		}
		means[name] = sum / float64(count)
	}
	return means
}

func wellFormed(a rollout.Attempt) float64 {
	if reward.WellFormed(a) {
		return 1
	}
	return 0
}
