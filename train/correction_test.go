package train_test

import (
	"math"
	"testing"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

func rejecting(level, by string, above float64) train.Correction {
	return train.Correction{Level: level, Cap: 2, RejectBy: by, RejectAbove: above}
}

// The trainer finds a, b and c 1.5, 4 and 0.25 times as likely as the sampler did, and n as likely.
// The sequences are aab (9 times as likely) and cn (0.25), and their advantages 1 and −1.
func TestCorrection(t *testing.T) {
	const third, quarter, fifth = 1.0 / 3, 0.25, 0.2
	uniform := []float64{fifth, fifth, fifth, fifth, fifth}
	for _, c := range []struct {
		name                string
		correction          train.Correction
		advantages, weights []float64
		metrics             train.Metrics
	}{
		{name: "off", correction: train.Correction{Level: "off", Cap: 2}, advantages: []float64{1, 1, 1, -1, -1}, weights: uniform},
		{
			name: "token", correction: train.Correction{Level: "token", Cap: 2},
			advantages: []float64{1.5, 1.5, 2, -0.25, -1}, weights: uniform,
			metrics: train.Metrics{"correction/capped": 0.2, "correction/rejected": 0},
		},
		{
			name: "token, over the mean of 1.25", correction: train.Correction{Level: "token", Cap: 2, Normalize: true},
			advantages: []float64{1.2, 1.2, 1.6, -0.2, -0.8}, weights: uniform,
		},
		{
			name: "sequence", correction: train.Correction{Level: "sequence", Cap: 10},
			advantages: []float64{9, 9, 9, -0.25, -0.25}, weights: uniform, metrics: train.Metrics{"correction/capped": 0},
		},
		{
			name: "sequence, capped", correction: train.Correction{Level: "sequence", Cap: 2},
			advantages: []float64{2, 2, 2, -0.25, -0.25}, weights: uniform, metrics: train.Metrics{"correction/capped": 0.5},
		},
		{
			name: "sequence, over the mean of 2", correction: train.Correction{Level: "sequence", Cap: 3.75, Normalize: true},
			advantages: []float64{1.875, 1.875, 1.875, -0.125, -0.125}, weights: uniform,
		},

		// For b and c, k1 is 1.39, k2 is 0.96, and k3 is 1.61 and 0.64.
		{
			name: "k1 rejects both ways", correction: rejecting("token", "k1", 1.3),
			weights: []float64{third, third, 0, 0, third}, metrics: train.Metrics{"correction/rejected": 0.4},
		},
		{name: "k2 above the threshold", correction: rejecting("token", "k2", 0.9), weights: []float64{third, third, 0, 0, third}},
		{name: "k2 below the threshold", correction: rejecting("token", "k2", 1), weights: uniform},
		{name: "k3 is lopsided", correction: rejecting("token", "k3", 0.7), weights: []float64{quarter, quarter, 0, quarter, quarter}},
		{
			name: "a sequence is rejected whole", correction: rejecting("sequence", "k1", 2),
			weights: []float64{0, 0, 0, 0.5, 0.5}, metrics: train.Metrics{"correction/rejected": 0.5},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			loop, learner := loopOver(rollout.Group{attempt(2, "aa", "cc", "b"), attempt(0, "cn")})
			learner.Gap = map[int32]float32{'a': float32(math.Log(1.5)), 'b': float32(math.Log(4)), 'c': float32(math.Log(0.25))}
			loop.Correction = c.correction
			expectMetrics(t, run(t, loop), c.metrics)
			expect(t, "weights", column(learner.Updates, weight), c.weights...)
			if c.advantages != nil {
				expect(t, "advantages", column(learner.Updates, advantage), c.advantages...)
			}
		})
	}
}

func TestCorrectionClampsItsExponent(t *testing.T) {
	loop, learner := loopOver(rollout.Group{attempt(1, "ab")})
	learner.Gap = map[int32]float32{'a': 1000, 'b': -1000}
	loop.Correction = train.Correction{Level: "token", Cap: 1e20}
	run(t, loop)
	expect(t, "advantages", column(learner.Updates, advantage), math.Exp(20), math.Exp(-20))
}
