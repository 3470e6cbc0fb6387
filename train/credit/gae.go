package credit

import (
	"math"
	"slices"
)

// GAE is generalised advantage estimation, from the traces' values. It also sets their
// returns. A trace has no entries for observations, so they are stepped over. If whiten is
// set, the step's advantages are then given mean 0 and variance 1.
func GAE(gamma, lambda float64, whiten bool) Estimator {
	return func(groups [][]*Trace) {
		traces := slices.Concat(groups...)
		var all []float64
		for _, t := range traces {
			t.Advantages = make([]float64, len(t.Rewards))
			t.Returns = make([]float64, len(t.Rewards))
			var nextValue, advantage float64
			for i, reward := range slices.Backward(t.Rewards) {
				advantage = reward + gamma*nextValue - t.Values[i] + gamma*lambda*advantage
				t.Advantages[i] = advantage
				t.Returns[i] = advantage + t.Values[i]
				nextValue = t.Values[i]
			}
			all = append(all, t.Advantages...)
		}
		if !whiten || len(all) < 2 {
			return
		}
		mean, deviation := moments(all)
		for _, t := range traces {
			for i, advantage := range t.Advantages {
				t.Advantages[i] = (advantage - mean) / math.Sqrt(deviation*deviation+1e-8)
			}
		}
	}
}
