package train_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
)

// These tests run on synctest's clock, so their times are exact.

// A slowLearner's update takes a minute.
type slowLearner struct {
	*scripted.Learner
	failure error
}

func (l slowLearner) Update(ctx context.Context, batch []lm.Sequence, o lm.Objective, rate float64) (lm.Update, error) {
	if l.failure != nil {
		return lm.Update{}, l.failure
	}
	time.Sleep(time.Minute)
	return l.Learner.Update(ctx, batch, o, rate)
}

// A farm samples for a minute, under the weights that it was last given.
type farm struct {
	*train.Loop
	published, collected int
	played               []string
}

func newFarm(steps int, lags bool) *farm {
	loop, learner := loopOver()
	f := &farm{Loop: loop}
	f.Steps = steps
	f.Lags = lags
	f.Learner = slowLearner{Learner: learner}
	f.Correction = train.Correction{Level: "token", Cap: 2}
	f.Publish = func(context.Context) error {
		f.published = len(learner.Updates)
		return nil
	}
	f.Collect = func(ctx context.Context, step int) ([]rollout.Group, error) {
		select {
		case <-time.After(time.Minute):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		f.collected = step
		f.played = append(f.played, fmt.Sprint(step, " under ", f.published))
		return []rollout.Group{{attempt(1, "a"), attempt(0, "b")}}, nil
	}
	f.Report = func(step *train.Step) { step.Metrics["reported"] = float64(f.collected) }
	return f
}

func (f *farm) run(ctx context.Context, first int) (log []train.Metrics, err error) {
	err = f.Run(ctx, first, func(step train.Step) error {
		log = append(log, step.Metrics)
		return nil
	})
	return log, err
}

func TestALoopThatLagsSamplesWhileItTrains(t *testing.T) {
	for lags, want := range map[bool]struct {
		minutes float64
		played  []string
	}{
		false: {8, []string{"1 under 0", "2 under 1", "3 under 2", "4 under 3"}},
		true:  {5, []string{"1 under 0", "2 under 0", "3 under 1", "4 under 2"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFarm(4, lags)
			start := time.Now()
			log, err := f.run(t.Context(), 1)
			if took := time.Since(start).Minutes(); err != nil || took != want.minutes || !slices.Equal(f.played, want.played) {
				t.Errorf("with lag %v, it played %q in %g minutes (%v)", lags, f.played, took, err)
			}
			for i, m := range log {
				step := float64(i + 1)
				expectMetrics(t, m, train.Metrics{"step": step, "reported": step, "seconds/collect": 60, "seconds/update": 60})
				if lags {
					expectMetrics(t, m, train.Metrics{"sampler/lag": float64(min(i, 1))})
				}
			}
		})
	}
}

func TestAStopLosesNoStepOfALoopThatLags(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFarm(4, true)
		ctx, cancel := context.WithTimeout(t.Context(), 150*time.Second) // while step 2 is trained and step 3 played
		defer cancel()
		log, err := f.run(ctx, 1)
		if len(log) != 2 || !errors.Is(err, context.DeadlineExceeded) || f.IsMidStep() {
			t.Fatalf("%d steps ended, and then: %v", len(log), err)
		}
		log, err = f.run(t.Context(), 3)
		want := []string{"1 under 0", "2 under 0", "3 under 2", "4 under 2"}
		if err != nil || len(log) != 2 || !slices.Equal(f.played, want) {
			t.Errorf("it played %q (%v)", f.played, err)
		}
	})
}

func TestAFailureOnEitherSideEndsALoopThatLags(t *testing.T) {
	broken := errors.New("broken")
	synctest.Test(t, func(t *testing.T) {
		f := newFarm(4, true)
		collect := f.Collect
		f.Collect = func(ctx context.Context, step int) ([]rollout.Group, error) {
			if step == 3 {
				return nil, broken
			}
			return collect(ctx, step)
		}
		if log, err := f.run(t.Context(), 1); len(log) != 2 || !errors.Is(err, broken) || !strings.HasPrefix(err.Error(), "step 3:") {
			t.Errorf("%d steps ended, and then: %v", len(log), err)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		f := newFarm(4, true)
		start := time.Now()
		f.Learner = slowLearner{&scripted.Learner{}, broken}
		if _, err := f.run(t.Context(), 1); !errors.Is(err, broken) || time.Since(start) != time.Minute {
			t.Errorf("after %v: %v", time.Since(start), err)
		}
	})
	f := newFarm(4, true)
	f.Correction = train.Correction{}
	if _, err := f.run(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "needs a Correction") {
		t.Errorf("with no correction: %v", err)
	}
}
