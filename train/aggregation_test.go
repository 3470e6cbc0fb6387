package train_test

import (
	"testing"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

func TestAggregationModes(t *testing.T) {
	// Sequences of one and three tokens count. Every x is rejected, and with it the whole of the third.
	for mode, want := range map[string][2]float64{
		"token-mean":              {1.0 / 4, 1.0 / 4},
		"seq-mean-token-sum":      {1.0 / 2, 1.0 / 2},
		"seq-mean-token-mean":     {1.0 / 2, 1.0 / 6},
		"seq-mean-token-sum-norm": {1.0 / 20, 1.0 / 20},
	} {
		loop, learner := loopOver(rollout.Group{attempt(1, "a"), attempt(0, "bx", "-----", "bb")}, rollout.Group{attempt(1, "xx")})
		learner.Gap = map[int32]float32{'x': 1}
		loop.Aggregation = train.Aggregation{Mode: mode, Constant: 10}
		loop.Correction = train.Correction{Level: "token", Cap: 2, RejectBy: "k1", RejectAbove: 0.5}
		run(t, loop)
		short, long := want[0], want[1]
		expect(t, mode, column(learner.Updates, weight), short, long, 0, long, long, 0, 0)
	}
}

func TestEachUpdateHasOneNormaliser(t *testing.T) {
	loop, learner := loopOver(
		rollout.Group{attempt(1, "a")}, rollout.Group{attempt(1, "bbb")},
		rollout.Group{attempt(1, "c")}, rollout.Group{attempt(1, "d")},
	)
	loop.MiniBatches = 2
	run(t, loop)
	expect(t, "the first update's weights", column(learner.Updates[:1], weight), 0.25, 0.25, 0.25, 0.25)
	expect(t, "the second update's weights", column(learner.Updates[1:], weight), 0.5, 0.5)
}
