package kernels

import (
	"math"

	. "github.com/gomlx/gomlx/core/graph"
)

// AdamW is the optimiser, as PyTorch defines it.
type AdamW struct {
	Beta1, Beta2, Epsilon, WeightDecay float64
}

// Coefficients returns the numbers that AdamWStep takes for a step, counted from 1.
// The gradient is multiplied by gradientScale first.
func (a AdamW) Coefficients(step int, learningRate, gradientScale float64) []float32 {
	return []float32{
		float32(gradientScale),
		float32(1 - a.Beta1),
		float32(1 - a.Beta2),
		float32(learningRate / (1 - math.Pow(a.Beta1, float64(step)))),
		float32(1 / (1 - math.Pow(a.Beta2, float64(step)))),
		float32(a.Epsilon),
		float32(learningRate * a.WeightDecay),
	}
}

// AdamWStep returns the weights and the two moments after one step.
func AdamWStep(weights, mean, meanSquare, gradient, coefficients *Node) (newWeights, newMean, newMeanSquare *Node) {
	c := scalars(coefficients)
	scale, meanRate, squareRate, stepSize, squareCorrection, epsilon, decay := c[0], c[1], c[2], c[3], c[4], c[5], c[6]

	gradient = Mul(gradient, scale)
	mean = Add(mean, Mul(Sub(gradient, mean), meanRate))
	meanSquare = Add(meanSquare, Mul(Sub(Square(gradient), meanSquare), squareRate))
	direction := Div(mean, Add(Sqrt(Mul(meanSquare, squareCorrection)), epsilon))
	return Sub(weights, Add(Mul(direction, stepSize), Mul(weights, decay))), mean, meanSquare
}
