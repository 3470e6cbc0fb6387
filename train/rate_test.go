package train_test

import (
	"testing"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

// After the warm-up, the rates are those of transformers' schedules for 2 steps of warm-up in 7.
func TestTheRateDecaysAsInTransformers(t *testing.T) {
	for decay, want := range map[train.Decay][]float64{
		{}:                            {0.5, 1, 1, 1, 1, 1, 1},
		{Shape: "linear"}:             {0.5, 1, 1, 0.8, 0.6, 0.4, 0.2},
		{Shape: "cosine"}:             {0.5, 1, 1, 0.9045085, 0.6545085, 0.3454915, 0.0954915},
		{Shape: "cosine", Floor: 0.1}: {0.5, 1, 1, 0.9140576, 0.6890576, 0.4109424, 0.1859424},
	} {
		loop, learner := loopOver(rollout.Group{attempt(1, "a"), attempt(0, "b")})
		loop.Steps, loop.LearningRate, loop.WarmUp, loop.Decay = 7, 1, 0.3, decay
		run(t, loop)
		var got []float64
		for _, u := range learner.Updates {
			got = append(got, u.LearningRate)
		}
		expect(t, decay.Shape, got, want...)
	}
}
