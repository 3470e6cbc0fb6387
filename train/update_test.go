package train_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

// meddled lets a test act, or fail, before each update, which is counted from 1.
type meddled struct {
	*scripted.Learner
	calls  int
	before func(call int) error
}

func (m *meddled) Update(ctx context.Context, batch []lm.Sequence, o lm.Objective, rate float64) (lm.Update, error) {
	m.calls++
	if err := errors.Join(m.before(m.calls), ctx.Err()); err != nil {
		return lm.Update{}, err
	}
	return m.Learner.Update(ctx, batch, o, rate)
}

func TestAStepIsTakenWholeOrNotAtAll(t *testing.T) {
	errBroken := errors.New("broken")
	for _, c := range []struct {
		at      int
		failure error  // or else an interrupt
		want    string // updates, steps, skipped sequences, whether it is mid-step, and the error
	}{
		{1, nil, "0 0 0 false step 1: context canceled"},
		{2, nil, "2 1 0 false context canceled"},
		{3, errBroken, "2 1 0 false step 2: broken"},
		{4, errBroken, "3 1 0 true step 2: broken"},
		{2, lm.ErrNotFinite, "3 2 2 false <nil>"},
	} {
		ctx, interrupt := context.WithCancel(t.Context())
		loop, learner := loopOver(rollout.Group{attempt(1, "a"), attempt(0, "b")}, rollout.Group{attempt(1, "c"), attempt(0, "d")})
		loop.Steps = 2
		loop.MiniBatches = 2
		loop.Learner = &meddled{Learner: learner, before: func(call int) error {
			if call != c.at {
				return nil
			} else if c.failure == nil {
				interrupt()
			}
			return c.failure
		}}
		steps, skipped := 0, 0
		err := loop.Run(ctx, 1, func(step train.Step) error {
			steps++
			skipped += len(step.Skipped)
			return nil
		})
		if got := fmt.Sprint(len(learner.Updates), steps, skipped, loop.IsMidStep(), err); got != c.want {
			t.Errorf("%v at update %d: got %s, want %s", c.failure, c.at, got, c.want)
		}
		interrupt()
	}
}

func TestAnAttemptsOwnAdvantagesAreTrainedAndRecorded(t *testing.T) {
	group := rollout.Group{attempt(1, "ab", "xyz", "c"), attempt(0, "de")}
	group[0].TurnAdvantages = []float64{2, -3}
	loop, learner := loopOver(group)
	run(t, loop)
	expect(t, "advantages", column(learner.Updates, advantage), 2, 2, -3, -0.5, -0.5)
	turns := group[0].Record().Turns
	if fmt.Sprint(turns[0].Advantages, turns[0].ObservationAdvantages, turns[1].Advantages) != "[2] [] [-3]" {
		t.Errorf("recorded %+v", turns)
	}
}

func TestEqualRewardsAreNoSignalEvenWithoutABaseline(t *testing.T) {
	for other, want := range map[float64]float64{1: 0, 0.5: 2} {
		loop, _ := loopOver(rollout.Group{attempt(1, "a")}, rollout.Group{attempt(other, "b")})
		loop.Credit = credit.Reinforce
		expect(t, "groups with signal", []float64{run(t, loop)["signal_groups"]}, want)
	}
}
