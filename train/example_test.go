package train_test

import (
	"slices"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

// withEndsLeftOut has z stand for an end token in the first two of three actions.
func withEndsLeftOut() rollout.Attempt {
	a := attempt(1, "az", "--", "z", "-", "bc")
	a.First.EndLeftOut = true
	a.Last.Parent.EndLeftOut = true
	return a
}

func TestAnEndTokenIsTrainedAndLeftOutOfWhatFollows(t *testing.T) {
	for trainsObservations, want := range map[bool][]string{
		false: {"?az", "az", "?a--z", "z", "?a---bc", "bc"},
		true:  {"?az", "az", "?a--z", "--z", "?a---bc", "-bc"},
	} {
		loop, learner := loopOver(rollout.Group{withEndsLeftOut()})
		loop.TrainObservations = trainsObservations
		run(t, loop)
		var got []string
		for _, s := range learner.Updates[0].Batch {
			got = append(got, scripted.Text(s.Tokens), scripted.Text(scripted.Trained(s)))
		}
		if !slices.Equal(got, want) {
			t.Errorf("the sequences and their targets are %q, want %q", got, want)
		}
	}
}

func TestAnEpisodeWithEndsLeftOutIsStillOneEpisode(t *testing.T) {
	group := rollout.Group{withEndsLeftOut(), attempt(0, "d")}
	loop, learner, critic := withCritic(group)
	learner.Gap = map[int32]float32{'z': -1, 'b': -2, 'd': -3}
	loop.Aggregation.Mode = "seq-mean-token-mean"
	loop.Credit = credit.GAE(1, 1, false)
	loop.RewardKL = 1e-9 // which has the old policy scored
	run(t, loop)

	expect(t, "weights", column(learner.Updates, weight), 0.1, 0.1, 0.1, 0.1, 0.1, 0.5)
	expect(t, "old log-probabilities", column(learner.Updates, func(t lm.Target) float32 { return t.OldLogProb }), -1, -2, -2, -3, -1, -4)
	expect(t, "old values", column(critic.updates, func(t lm.Target) float32 { return t.OldValue }), 0.1, 2.6, 2.6, 0.2, 0.3, 0.4)
	var recorded []float64
	for _, turn := range group[0].Record().Turns {
		for _, a := range turn.Advantages {
			recorded = append(recorded, float64(a))
		}
	}
	expect(t, "recorded advantages", recorded, 0.9, -1.6, -1.6, 0.8, 0.7)
}

func TestTheGapIsMeasuredAcrossEndsLeftOut(t *testing.T) {
	measure := func(first rollout.Attempt) []float64 {
		loop, learner := loopOver(rollout.Group{first, attempt(0, "d")})
		learner.Gap = map[int32]float32{'z': -1, 'b': -2, 'd': -3}
		metrics := run(t, loop)
		return []float64{metrics["gap/mean"], metrics["gap/max"]}
	}
	expect(t, "the gap", measure(withEndsLeftOut()), measure(attempt(1, "az", "--", "z", "-", "bc"))...)
}

func TestEachActionIsTrainedInTheContextThatItWasSampledIn(t *testing.T) {
	a := attempt(1, "a", "xxx", "b", "yyy", "c", "zzz", "d")
	a.Last.Parent.Parent.Forgetting = &rollout.Forgetting{Turns: 1, Stub: scripted.Tokens("-")}
	group := rollout.Group{a, attempt(0, "e")}
	loop, learner := loopOver(group)
	run(t, loop)
	var got []string
	for _, s := range learner.Updates[0].Batch[:2] {
		got = append(got, scripted.Text(s.Tokens), scripted.Text(scripted.Trained(s)))
	}
	if want := []string{"?axxxb", "ab", "?a-byyyczzzd", "cd"}; !slices.Equal(got, want) {
		t.Errorf("the sequences and their targets are %q, want %q", got, want)
	}
	turns := group[0].Record().Turns
	for _, turn := range turns {
		if !slices.Equal(turn.Advantages, turns[0].Advantages[:1]) || turn.Advantages[0] <= 0 || turn.ObservationAdvantages != nil {
			t.Errorf("%+v lacks the episode's advantage", turn)
		}
	}
}
