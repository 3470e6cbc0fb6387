package train_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

func oldLogProb(t lm.Target) float32 { return t.OldLogProb }

// threeUpdates has an update for each of a, b and c, whose gaps are 0.25, 0.5 and 0.75.
func threeUpdates() (*train.Loop, *scripted.Learner) {
	loop, learner := loopOver(rollout.Group{attempt(1, "a")}, rollout.Group{attempt(1, "b")}, rollout.Group{attempt(1, "c")})
	loop.MiniBatches = 3
	learner.Gap = map[int32]float32{'a': -0.25, 'b': -0.5, 'c': -0.75}
	return loop, learner
}

func expectCalls(t *testing.T, learner *scripted.Learner, want string) {
	t.Helper()
	if got := strings.ReplaceAll(strings.Join(learner.Calls, ", "), " at 0.7", ""); got != want {
		t.Errorf("the learner's calls were %q, want %q", got, want)
	}
}

func expectOnPolicy(t *testing.T, learner *scripted.Learner, want ...bool) {
	t.Helper()
	var got []bool
	for _, u := range learner.Updates {
		got = append(got, u.Objective.OnPolicy)
	}
	if !slices.Equal(got, want) {
		t.Errorf("on policy: %v, want %v", got, want)
	}
}

func TestTheFirstMiniBatchIsNotScoredUnderTheOldPolicy(t *testing.T) {
	loop, learner := threeUpdates()
	loop.Objective.KL = 0.1
	expectMetrics(t, run(t, loop), train.Metrics{"gap/mean": 0.5, "gap/max": 0.75})
	expectCalls(t, learner, "reference scores 3, policy scores 2, update on 1, update on 1, update on 1")
	expectOnPolicy(t, learner, true, false, false)
	expect(t, "old", column(learner.Updates[1:], oldLogProb), -1.5, -1.75)
	if loop.UpdateObjective().OnPolicy {
		t.Error("UpdateObjective says that every update is on policy")
	}
}

func TestTheFirstMiniBatchIsScoredForWhatReadsItSooner(t *testing.T) {
	for scoring, change := range map[string]func(*train.Loop){
		"policy scores 3":                     func(l *train.Loop) { l.Correction = train.Correction{Level: "token", Cap: 2} },
		"reference scores 3, policy scores 3": func(l *train.Loop) { l.RewardKL = 0.01 },
	} {
		loop, learner := threeUpdates()
		change(loop)
		run(t, loop)
		expectCalls(t, learner, scoring+", update on 1, update on 1, update on 1")
		expect(t, "old", column(learner.Updates, oldLogProb), -1.25, -1.5, -1.75)
	}
}

func TestTheSamplersLogProbsAreOldInEveryUpdate(t *testing.T) {
	for _, miniBatches := range []int{1, 3} {
		loop, learner := threeUpdates()
		loop.SamplerLogProbs = true
		loop.MiniBatches = miniBatches
		run(t, loop)
		expectOnPolicy(t, learner, make([]bool, miniBatches)...)
		expect(t, "old", column(learner.Updates, oldLogProb), scripted.LogProb, scripted.LogProb, scripted.LogProb)
		if len(learner.Calls) != miniBatches {
			t.Errorf("the learner did more than update: %q", learner.Calls)
		}
	}
}

func TestKLInTheRewardUsesTheSamplersLogProbs(t *testing.T) {
	loop, learner := threeUpdates()
	loop.SamplerLogProbs = true
	loop.RewardKL = 0.01
	expectMetrics(t, run(t, loop), train.Metrics{"kl": scripted.LogProb - scripted.ReferenceLogProb})
	expectCalls(t, learner, "reference scores 3, update on 1, update on 1, update on 1")
}

func TestWithTheSamplersLogProbsTheGapIsThatOfTheFirstFiniteUpdate(t *testing.T) {
	for failing, gap := range map[int]float64{0: 0.25, 1: 0.5} {
		loop, learner := threeUpdates()
		loop.SamplerLogProbs = true
		loop.Learner = &meddled{Learner: learner, before: func(call int) error { return map[int]error{failing: lm.ErrNotFinite}[call] }}
		expectMetrics(t, run(t, loop), train.Metrics{"gap/mean": gap, "gap/max": gap})
	}
}

func TestAnAttemptWithoutLogProbsIsRefusedOnlyWhereTheLossNeedsThem(t *testing.T) {
	bare := attempt(1, "ab", "-", "c")
	bare.First.Action.LogProbs = nil
	for _, change := range []func(*train.Loop){
		func(l *train.Loop) { l.SamplerLogProbs = true },
		func(l *train.Loop) { l.Correction = train.Correction{Level: "token", Cap: 2} },
	} {
		loop, learner := loopOver(rollout.Group{bare})
		change(loop)
		err := loop.Run(t.Context(), 1, func(train.Step) error { return nil })
		if err == nil || !strings.Contains(err.Error(), "lacks the sampler's log-probabilities") {
			t.Errorf("got %v", err)
		}
		expectCalls(t, learner, "")
	}
	loop, learner := loopOver(rollout.Group{bare})
	learner.Gap = map[int32]float32{'a': 9, 'c': 0.5}
	expectMetrics(t, run(t, loop), train.Metrics{"gap/mean": 0.5})
}
