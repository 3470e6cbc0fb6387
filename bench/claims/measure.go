package main

import (
	"fmt"

	"github.com/forage/forage/internal/curves"
	"github.com/forage/forage/internal/spread"
)

// A measure turns a run's held-out scores into one figure.
type measure struct {
	name          string
	of            func(scores []float64) float64
	isLowerBetter bool
}

var (
	meanScore = measure{name: "mean", of: mean}
	lastScore = measure{name: "last", of: func(scores []float64) float64 { return scores[len(scores)-1] }}
	worstFall = measure{name: "worst fall", of: fall, isLowerBetter: true}
)

func mean(scores []float64) (sum float64) {
	for _, score := range scores {
		sum += score
	}
	return sum / float64(len(scores))
}

// fall is the most by which a score lies below an earlier one.
func fall(scores []float64) (worst float64) {
	best := 0.0
	for _, score := range scores {
		best = max(best, score)
		worst = max(worst, best-score)
	}
	return worst
}

func (m measure) bySeed(runs []curves.Run) (figures []float64) {
	for _, r := range runs {
		var scores []float64
		for _, line := range r.Log {
			if score, isScored := line[heldOut]; isScored {
				scores = append(scores, score)
			}
		}
		figures = append(figures, m.of(scores))
	}
	return figures
}

var heading = []string{"Paper", "Claim", "Measure", "With", "Without", "Difference, with its 95% interval", "Here it", "Last scores"}

// judge pairs the runs by seed, since two runs of one seed share their world and their initial weights.
func (c claim) judge(with, without []curves.Run) []string {
	ours, theirs := c.measure.bySeed(with), c.measure.bySeed(without)
	var gaps spread.Scores
	for i := range ours {
		gaps = append(gaps, []float64{ours[i] - theirs[i]})
	}
	gap := spread.Mean(gaps)
	verdict := "does not show"
	if low, high := gap.Mean-gap.Margin, gap.Mean+gap.Margin; gap.HasMargin && (low > 0 || high < 0) {
		verdict = "is reversed"
		if gap.Mean < 0 == c.measure.isLowerBetter {
			verdict = "holds"
		}
	}
	return []string{
		c.paper, c.part, c.measure.name, fmt.Sprintf("%.3f", mean(ours)), fmt.Sprintf("%.3f", mean(theirs)),
		fmt.Sprintf("%+.3f (%+.3f, %+.3f)", gap.Mean, gap.Mean-gap.Margin, gap.Mean+gap.Margin), verdict,
		fmt.Sprintf("%.2f, %.2f", mean(lastScore.bySeed(with)), mean(lastScore.bySeed(without))),
	}
}
