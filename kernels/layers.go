// Package kernels holds the numerical pieces of sampling and training, as GoMLX graph
// functions. Comments give shapes; indices are int32.
package kernels

import (
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
)

// Linear returns x·weightᵀ, computed in the weight's type: [tokens, in] and [out, in]
// give [tokens, out].
func Linear(x, weight *Node) *Node {
	return Einsum("ti,oi->to", ConvertDType(x, weight.DType()), weight)
}

// RMSNorm scales the last axis of x to unit root mean square, then by weight, in float32.
func RMSNorm(x, weight *Node, epsilon float64) *Node {
	x = toFloat32(x)
	rootMeanSquare := Sqrt(AddScalar(ReduceAndKeep(Square(x), ReduceMean, -1), epsilon))
	return Mul(Mul(x, Reciprocal(rootMeanSquare)), ExpandLeftToRank(toFloat32(weight), x.Rank()))
}

// Rotary returns the function that rotates heads, [tokens, heads, dim], to the tokens'
// positions, in float32. Element i is paired with element i + dim/2, as in transformers.
func Rotary(positions *Node, frequencies []float32) func(heads *Node) *Node {
	half := len(frequencies)
	angles := Mul(Reshape(toFloat32(positions), -1, 1, 1), Reshape(Const(positions.Graph(), frequencies), 1, 1, half))
	// Without the barrier XLA computes the sines again for every head.
	tables := OptimizationBarriers(Cos(angles), Sin(angles))
	cos, sin := StopGradient(tables[0]), StopGradient(tables[1])
	return func(heads *Node) *Node {
		halves := Split(toFloat32(heads), 2, 2)
		return Concatenate([]*Node{
			Sub(Mul(halves[0], cos), Mul(halves[1], sin)),
			Add(Mul(halves[1], cos), Mul(halves[0], sin)),
		}, 2)
	}
}

// Rows returns table[indices[i]] for every i.
func Rows(table, indices *Node) *Node { return Gather(table, InsertAxes(indices, -1)) }

func toFloat32(x *Node) *Node { return ConvertDType(x, dtypes.Float32) }

// scalars splits a vector into its elements.
func scalars(vector *Node) []*Node {
	elements := Split(vector, 0, vector.Shape().Dim(0))
	for i, element := range elements {
		elements[i] = Reshape(element)
	}
	return elements
}
