package run_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/train/run"
)

func TestASlowStepShowsItsPhaseUnderTheRunsOwnProgress(t *testing.T) {
	dir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		slowReward := func(int) (float64, error) {
			time.Sleep(14 * time.Second)
			return 0, nil
		}
		b := bench{Trainer: run.Trainer{Machine: &script{reward: slowReward}}, t: t, dir: dir}
		check(t, b.start(t.Context(), "run", "steps=2"))

		var log strings.Builder
		progress.Show(progress.On(&log))
		defer progress.Show(nil)
		check(t, b.start(t.Context(), "run", "steps=4"))
		time.Sleep(time.Hour) // in which a stage that was left open would show
		const want = `Training: 2 of 4 steps, 10 s so far; Sampling: 0 of 2 questions, 10 s so far
Training: 3 of 4 steps, 8 s left; Sampling: 0 of 2 questions, 6 s so far
`
		if got := log.String(); got != want {
			t.Errorf("got:\n%s", got)
		}
	})
}
