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
	// BuiltIn, if set, takes a saved attempt's rewards back to those that a hook was shown in training.
	// The new reward is then shown them too, and they do not count as its own.
	BuiltIn func(*rollout.Attempt)

	sums map[string]float64
}

// Add scores a step's episodes. taskOf may return nil. newReward, which may be nil, gets each group as it was before it was trained,
// and without its old rewards but for those of BuiltIn.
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
	for i, e := range episodes {
		a, err := e.Attempt(taskOf(e.Record))
		if err != nil {
			return err
		}
		if a.Role == "" && a.Last.End != rollout.SearchFailed || a.Role == rollout.Trunk {
			r.addWhole(a)
		}
		if a.Role == rollout.Trunk || a.Failure != "" {
			continue
		}
		r.Rewarded++
		r.sums["saved_reward"] += a.Total()
		if a.Role == rollout.Candidate {
			restoreHistory(&a, episodes[i:])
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
	return r.reward(ctx, groups, newReward)
}

func (r *Rescoring) addWhole(a rollout.Attempt) {
	r.Whole++
	r.sums["em"] += reward.Score(a, r.Match.ExactMatch)
	r.sums["f1"] += reward.Score(a, r.Match.F1)
	r.sums["substring"] += reward.Score(a, r.Match.SubstringMatch)
	r.sums["format_rate"] += wellFormed(a)
}

// restoreHistory puts a candidate back on its trunk, which is the next among the episodes, as it stood before its call was run.
func restoreHistory(a *rollout.Attempt, episodes []rollout.Episode) {
	i := slices.IndexFunc(episodes, func(e rollout.Episode) bool { return e.Role == rollout.Trunk })
	if i < 0 {
		return
	}
	record := episodes[i].Record
	record.GoldShown = nil // which tells of later turns too
	trunk, err := record.Attempt(a.Task)
	if err != nil { // which is reported when the trunk's own turn comes
		return
	}
	history := a.First.Parent.Tokens()
	for _, turn := range trunk.Last.Path() {
		if slices.Equal(turn.Tokens(), history) {
			a.First.Parent = turn
		}
	}
	t := a.First
	t.TakeBackReply()
	t.End = ""
	t.EndLeftOut = false
	a.Continued = false
}

func (r *Rescoring) reward(ctx context.Context, groups []rollout.Group, newReward func(context.Context, rollout.Group) error) error {
	var shown [][]rollout.Part
	for _, group := range groups {
		for i := range group {
			r.takeBackRewards(&group[i])
			shown = append(shown, group[i].Parts())
		}
	}
	err := rollout.Each(ctx, len(groups), func(ctx context.Context, i int) error { return newReward(ctx, groups[i]) })
	r.sums["reward"] += 0 // so that it is reported even if nothing is added
	for i, a := range slices.Concat(groups...) {
		for _, part := range a.Parts() {
			if j := slices.IndexFunc(shown[i], func(p rollout.Part) bool { return p.Name == part.Name }); j >= 0 {
				if part.Value == shown[i][j].Value {
					continue
				}
				part.Value -= shown[i][j].Value
			}
			r.sums["reward"] += part.Value
			r.sums["reward/"+part.Name] += part.Value
		}
	}
	return err
}

func (r *Rescoring) takeBackRewards(a *rollout.Attempt) {
	a.Excluded = a.Excluded && a.Last.End == rollout.ContextFull // any other was by a refill, which comes after the rewards
	if r.BuiltIn != nil {
		r.BuiltIn(a)
		return
	}
	a.Reward = nil
	for _, turn := range a.Turns() {
		turn.Reward, turn.Parts = 0, nil
	}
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
