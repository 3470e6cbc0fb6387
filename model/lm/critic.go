package lm

import "context"

// A Critic estimates the return that is still to come at a target, from the tokens before it.
type Critic interface {
	// Values returns each target's estimate, by sequence.
	Values(ctx context.Context, batch []Sequence) ([][]float32, error)
	// UpdateValues takes one optimiser step on the weighted sum of the targets' losses:
	// half the larger squared error of the value, and of the value kept within clip of the old one.
	UpdateValues(ctx context.Context, batch []Sequence, clip, learningRate float64) (ValueUpdate, error)
}

// A ValueUpdate reports one optimiser step of a critic. All of it was measured before the step.
type ValueUpdate struct {
	Loss         float64 // the weighted sum
	Clipped      float64 // the share of the targets whose gradient the clip stopped
	GradientNorm float64 // before clipping
}
