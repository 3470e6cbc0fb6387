package train_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

func twoGroups() []rollout.Group {
	return []rollout.Group{{attempt(1, "a"), attempt(0, "b")}, {attempt(1, "c", "_", "d"), attempt(0, "e")}}
}

func oldLogProbOf(t lm.Target) float32 { return t.OldLogProb }

func TestLaterEpochsKeepTheOldLogProbsOfTheFirst(t *testing.T) {
	for _, fromSampler := range []bool{false, true} {
		loop, learner := loopOver(twoGroups()...)
		learner.Gap = map[int32]float32{'a': 0.25}
		loop.Epochs, loop.MiniBatches, loop.SamplerLogProbs = 2, 2, fromSampler
		metrics := run(t, loop)
		first := map[bool]float64{false: -0.75, true: -1}[fromSampler]
		expect(t, "the second epoch's", column(learner.Updates[2:], oldLogProbOf), first, -1, -1, -1, -1)
		expectMetrics(t, metrics, train.Metrics{"updates": 4, "gap/max": 0.25})
		if learner.Updates[2].Objective.OnPolicy {
			t.Error("the second epoch began on policy")
		}
	}
}

func TestASecondEpochOfOneMiniBatchIsOffPolicy(t *testing.T) {
	loop, learner := loopOver(twoGroups()...)
	loop.Epochs = 2
	run(t, loop)
	if got := fmt.Sprint(learner.Calls, learner.Updates[0].Objective.OnPolicy, learner.Updates[1].Objective.OnPolicy); got !=
		"[update on 4 update on 4] true false" {
		t.Errorf("got %s", got)
	}
}

// failsFirst finds its first update not finite.
type failsFirst struct {
	*scripted.Learner
	hasFailed bool
}

func (l *failsFirst) Update(ctx context.Context, batch []lm.Sequence, o lm.Objective, rate float64) (lm.Update, error) {
	if !l.hasFailed {
		l.hasFailed = true
		return lm.Update{}, lm.ErrNotFinite
	}
	return l.Learner.Update(ctx, batch, o, rate)
}

// It would have no old log-probabilities.
func TestAMiniBatchThatWasNotFiniteIsLeftOutOfLaterEpochs(t *testing.T) {
	loop, learner := loopOver(twoGroups()...)
	loop.Learner, loop.Epochs, loop.MiniBatches = &failsFirst{Learner: learner}, 2, 2
	expectMetrics(t, run(t, loop), train.Metrics{"updates": 2, "skipped_updates": 1})
}

func TestGSPOScoresAMiniBatchAgainOnceTheWeightsHaveMoved(t *testing.T) {
	loop, learner := loopOver(twoGroups()...)
	loop.Objective.Kind, loop.Epochs, loop.MiniBatches = lm.GSPO, 2, 2
	run(t, loop)
	got := column(learner.Updates, func(t lm.Target) float32 { return t.EpisodeLogRatio })
	expect(t, "the episodes' log-ratios", got, 0, 0, -1, -1, -1, -2, -2, -3, -3, -3)
}
