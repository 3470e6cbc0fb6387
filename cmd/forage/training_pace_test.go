package main

import (
	"testing"
	"time"

	"github.com/forage/forage/train/recipe"
)

func TestTheTimeLeftFollowsTheLastStepsAndTheBudget(t *testing.T) {
	var p pace
	now := time.Unix(0, 0)
	p.mark(now, 0)
	for step := 1; step <= 60; step++ {
		now = now.Add(map[bool]time.Duration{true: time.Minute, false: 10 * time.Second}[step <= 30])
		p.mark(now, float64(100*step))
	}
	for budget, want := range map[int]float64{0: 400, 6450: 50, 6000: 0, 99999: 400} {
		if got := p.secondsLeft(recipe.Settings{Steps: 100, TokenBudget: budget}, 60); got != want {
			t.Errorf("with a budget of %d, %g s are left, not %g", budget, got, want)
		}
	}
}
