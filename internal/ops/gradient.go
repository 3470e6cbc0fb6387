package ops

import (
	. "github.com/gomlx/gomlx/core/graph"
)

// AddGradients returns the gradient of a loss for x, and adds those for the weights, end to end, to a float32 vector.
// A tuned product adds its weight's gradient as it computes it, so a weight that Linear is given may have no other use.
func AddGradients(loss, x *Node, weights []*Node, total *Node) (dx, newTotal *Node) {
	if !isTuned(x) {
		gradients := Gradient(loss, append([]*Node{x}, weights...)...)
		return gradients[0], Add(total, Flatten(gradients[1:]...))
	}
	sum, offset := &gradientSum{total: total, offsets: map[*Node]int{}, isAdded: map[*Node]bool{}}, 0
	for _, weight := range weights {
		sum.offsets[weight] = offset
		offset += weight.Shape().Size()
	}
	g := x.Graph()
	g.AttachState(sumKey{}, sum)
	defer g.AttachState(sumKey{}, nil)
	gradients := Gradient(loss, append([]*Node{x}, weights...)...)
	for i, weight := range weights {
		if sum.isAdded[weight] {
			continue
		}
		start := Const(g, int32(sum.offsets[weight]))
		sum.total = place(sum.total, 0, start, Add(window(sum.total, 0, start, weight.Shape().Size()), Flatten(gradients[1+i])))
	}
	return gradients[0], sum.total
}

// Flatten joins tensors into one float32 vector.
func Flatten(tensors ...*Node) *Node {
	flat := make([]*Node, len(tensors))
	for i, tensor := range tensors {
		flat[i] = Reshape(Widen(tensor), -1)
	}
	return Concatenate(flat, 0)
}

// A gradientSum is AddGradients' vector, while the backward pass is built.
type gradientSum struct {
	total   *Node
	offsets map[*Node]int
	isAdded map[*Node]bool
}

type sumKey struct{}

// sumOf returns nil outside AddGradients.
func sumOf(g *Graph) *gradientSum {
	sum, _ := g.State(sumKey{}).(*gradientSum)
	return sum
}

// takes adds a weight's gradient, if the weight is one of the sum's.
func (s *gradientSum) takes(weight *Node, gradient tunedProduct) bool {
	if s == nil {
		return false
	}
	offset, isTrained := s.offsets[weight]
	if isTrained {
		s.total = gradient.addTo(s.total, offset)
		s.isAdded[weight] = true
	}
	return isTrained
}
