package run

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
	sampled int64 // tokens so far
}

func newPace(now time.Time, sampled int64) *pace { return &pace{[]mark{{now, sampled}}} }

func (p *pace) mark(now time.Time, sampled int64) {
	const window = 25 // steps, which by default include one save
	p.marks = append(p.marks, mark{now, sampled})
	p.marks = p.marks[max(len(p.marks)-window-1, 0):]
}

// timeLeft is for the steps after the one that was last marked, up to the last or to the end of the budget.
func (p *pace) timeLeft(s recipe.Settings, step int) time.Duration {
	first, last := p.marks[0], p.marks[len(p.marks)-1]
	measured := float64(len(p.marks) - 1)
	steps := float64(s.Steps - step)
	if s.TokenBudget > 0 && last.sampled > first.sampled {
		tokensAStep := float64(last.sampled-first.sampled) / measured
		tokensLeft := float64(max(int64(s.TokenBudget)-last.sampled, 0))
		steps = min(steps, math.Ceil(tokensLeft/tokensAStep))
	}
	const longest = 1 << 62 // beyond which a Duration would overflow
	return time.Duration(min(steps*float64(last.time.Sub(first.time))/measured, longest))
}
