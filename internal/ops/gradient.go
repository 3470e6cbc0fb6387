package ops

import (
	"slices"

	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// AddGradients returns the gradient of a loss for x, and adds those for the weights to their totals, which are float32.
// On a GPU and under the tuned kernels, a product adds its weight's gradient as it computes it.
// So a weight that Linear is given may have no other use.
func AddGradients(buildLoss func() *Node, x *Node, weights, totals []*Node) (dx *Node, newTotals []*Node) {
	g := x.Graph()
	sum := &gradientSum{weights: weights, totals: slices.Clone(totals)}
	if isTuned(x) || device.IsGPU(g) {
		g.AttachState(sumKey{}, sum)
		defer g.AttachState(sumKey{}, nil)
	}
	gradients := Gradient(buildLoss(), append([]*Node{x}, weights...)...)
	for i, total := range totals {
		if sum.totals[i] == total { // no product has added to it
			sum.totals[i] = Add(total, Widen(gradients[1+i]))
		}
	}
	return gradients[0], sum.totals
}

// Flatten joins tensors into one float32 vector.
func Flatten(tensors ...*Node) *Node {
	flat := make([]*Node, len(tensors))
	for i, tensor := range tensors {
		flat[i] = Reshape(Widen(tensor), -1)
	}
	return Concatenate(flat, 0)
}

// SumOfSquares returns that of all the numbers of some tensors, in float32.
func SumOfSquares(tensors ...*Node) *Node {
	// XLA would join them and then add on one thread, which takes long only for large ones.
	const large, parts = 1 << 18, 32
	if !isTuned(tensors[0]) || !slices.ContainsFunc(tensors, func(t *Node) bool { return t.Shape().Size() >= large }) {
		return ReduceAllSum(Square(Flatten(tensors...)))
	}
	var sums []*Node
	for _, tensor := range tensors {
		squares := device.Tuned{Name: "sum_squares", Inputs: []*Node{Widen(tensor)}, Results: []shapes.Shape{floats(parts)}}
		sums = append(sums, squares.Build()[0])
	}
	return ReduceAllSum(Concatenate(sums, 0))
}

// A gradientSum is AddGradients' totals, while the graph is built.
type gradientSum struct{ weights, totals []*Node }

type sumKey struct{}

// totalOf returns where a product is to add its weight's gradient, or nil if it is to return it.
func totalOf(weight *Node) **Node {
	sum, _ := weight.Graph().State(sumKey{}).(*gradientSum)
	if sum == nil || !slices.Contains(sum.weights, weight) {
		return nil
	}
	return &sum.totals[slices.Index(sum.weights, weight)]
}
