package run

import (
	"testing"
	"time"

	"github.com/forage/forage/train/recipe"
)

func TestTheTimeLeftFollowsTheLastStepsAndTheBudget(t *testing.T) {
	now := time.Unix(0, 0)
	p := newPace(now, 0)
	for step := 1; step <= 60; step++ {
		took := 10 * time.Second
		if step <= 30 {
			took = time.Minute
		}
		now = now.Add(took)
		p.mark(now, int64(100*step))
	}
	for budget, want := range map[int]float64{0: 400, 6450: 50, 6000: 0, 99999: 400} {
		if got := p.timeLeft(recipe.Settings{Steps: 100, TokenBudget: budget}, 60).Seconds(); got != want {
			t.Errorf("with a budget of %d, %g s are left, not %g", budget, got, want)
		}
	}
}
