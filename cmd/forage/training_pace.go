package main

import (
	"math"
	"time"

	"github.com/forage/forage/train/recipe"
)

// A pace measures how fast a run is going, by its last steps: episodes grow or shrink as a model learns.
type pace struct{ marks []mark }

// A mark is the end of a step, or the start of the first.
type mark struct {
	time    time.Time
	sampled float64 // tokens so far
}

func (p *pace) mark(now time.Time, sampled float64) {
	const window = 25 // steps, which by default include one save
	p.marks = append(p.marks, mark{now, sampled})
	p.marks = p.marks[max(len(p.marks)-window-1, 0):]
}

// secondsLeft is for the steps after the one that was last marked, up to the last or to the end of the budget.
func (p *pace) secondsLeft(s recipe.Settings, step int) float64 {
	first, last, measured := p.marks[0], p.marks[len(p.marks)-1], float64(len(p.marks)-1)
	steps := float64(s.Steps - step)
	if s.TokenBudget > 0 && last.sampled > first.sampled {
		tokensAStep := (last.sampled - first.sampled) / measured
		steps = min(steps, math.Ceil(max(float64(s.TokenBudget)-last.sampled, 0)/tokensAStep))
	}
	return steps * last.time.Sub(first.time).Seconds() / measured
}
