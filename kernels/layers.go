// Package kernels holds the numerical pieces of sampling and training, as GoMLX graph
// functions. Comments give shapes; indices are int32.
package kernels

import (
	"math"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
)

// Linear returns x·weightᵀ, computed in the weight's type: [tokens, in] and [out, in]
// give [tokens, out].
func Linear(x, weight *Node) *Node { return ops.Linear(x, weight) }

// RMSNorm scales the last axis of x to unit root mean square, then by weight, in float32.
func RMSNorm(x, weight *Node, epsilon float64) *Node { return ops.RMSNorm(x, weight, epsilon) }

// RotaryTable returns the cosines, then the sines, of each position's angles: [positions, dim].
// XLA would compute them again for every head and every reader of a key.
func RotaryTable(positions int, frequencies []float32) []float32 {
	half := len(frequencies)
	table := make([]float32, positions*2*half)
	for position := range positions {
		for i, frequency := range frequencies {
			sin, cos := math.Sincos(float64(float32(position) * frequency)) // rounded as in transformers
			table[position*2*half+i] = float32(cos)
			table[position*2*half+half+i] = float32(sin)
		}
	}
	return table
}

// Rotate turns heads, [tokens, heads, dim], by the tokens' rows of a RotaryTable, in float32.
// Element i is paired with element i + dim/2.
func Rotate(heads, rotations *Node) *Node { return ops.Rotate(heads, rotations) }

// Rows returns table[indices[i]] for every i.
func Rows(table, indices *Node) *Node { return ops.Rows(table, indices) }

// scalars splits a vector into its elements.
func scalars(vector *Node) []*Node {
	elements := Split(vector, 0, vector.Shape().Dim(0))
	for i, element := range elements {
		elements[i] = Reshape(element)
	}
	return elements
}
