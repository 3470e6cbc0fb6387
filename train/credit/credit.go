// Package credit turns rewards into advantages.
package credit

import (
	"math"
	"slices"
)

// A Trace is one attempt, with an entry for each sampled token. Observations have none.
type Trace struct {
	Rewards    []float64
	Values     []float64 // a critic's, if there is one
	Advantages []float64 // set by an Estimator
	Returns    []float64 // what the critic should have said; set by an Estimator that reads Values
}

// Total returns the sum of the rewards.
func (t *Trace) Total() (sum float64) {
	for _, reward := range t.Rewards {
		sum += reward
	}
	return sum
}

func (t *Trace) fill(advantage float64) {
	t.Advantages = make([]float64, len(t.Rewards))
	for i := range t.Advantages {
		t.Advantages[i] = advantage
	}
}

// An Estimator sets the advantages of a step's traces, which come in groups that share a baseline.
type Estimator func(groups [][]*Trace)

// AreEqual reports whether rewards differ by no more than rounding, as 0.1 + 0.2 and 0.3 do. Such rewards hold no signal.
func AreEqual(rewards []float64) bool {
	if len(rewards) == 0 {
		return true
	}
	const absolute, relative = 1e-6, 1e-12
	least, most := slices.Min(rewards), slices.Max(rewards)
	return most-least <= absolute+relative*math.Abs(most)
}

// GroupRelative is GRPO's estimator: every token gets its trace's total less the group's
// mean, divided by the group's standard deviation if standardize is set. A trace that is
// alone has a baseline of 0 and a deviation of 1.
func GroupRelative(standardize bool) Estimator {
	return func(groups [][]*Trace) {
		for _, group := range groups {
			totals := make([]float64, len(group))
			for i, trace := range group {
				totals[i] = trace.Total()
			}
			if len(group) > 1 && AreEqual(totals) {
				clear(totals)
			}
			mean, deviation := 0.0, 1.0
			if len(group) > 1 {
				mean, deviation = moments(totals)
			}
			for i, trace := range group {
				if standardize {
					trace.fill((totals[i] - mean) / (deviation + 1e-6))
				} else {
					trace.fill(totals[i] - mean)
				}
			}
		}
	}
}

// LeaveOneOut is RLOO's estimator: every token gets its trace's total less the mean of the
// others in its group, or just that total if there are none.
func LeaveOneOut(groups [][]*Trace) {
	GroupRelative(false)(groups)
	for _, group := range groups {
		n := float64(len(group))
		for _, trace := range group {
			for i := range trace.Advantages {
				trace.Advantages[i] *= n / max(n-1, 1)
			}
		}
	}
}

// Reinforce gives every token its trace's total, with no baseline.
func Reinforce(groups [][]*Trace) {
	for _, trace := range slices.Concat(groups...) {
		trace.fill(trace.Total())
	}
}

// moments returns the mean and the standard deviation, with Bessel's correction. Summing
// differences from the first value makes equal values equal their mean exactly.
func moments(values []float64) (mean, deviation float64) {
	n := float64(len(values))
	for _, value := range values {
		mean += (value - values[0]) / n
	}
	mean += values[0]
	for _, value := range values {
		deviation += (value - mean) * (value - mean) / (n - 1)
	}
	return mean, math.Sqrt(deviation)
}
