package ops

import (
	. "github.com/gomlx/gomlx/core/graph"
)

// flash is device.CuDNN. Tests put plain formulas in its place, to run all that is around it on a CPU.
type flash interface {
	Infer(q, k, v, lengths *Node) *Node
	InferPaged(q, keys, values, tables, lengths *Node) *Node
	ForwardPaged(q, keys, values, tables, lengths *Node) (out, logMass *Node)
	ForwardCausal(q, k, v, lengths *Node) (out, logMass *Node)
	Forward(q, k, v, bias, lengths *Node) (out, logMass *Node)
	Backward(q, k, v, bias, lengths, out, logMass, dOut *Node) (dQ, dK, dV *Node)
}

// fused is the attender that gives a whole view to one call. Its mask is a bias that the heads
// share, since cuDNN's own masks cannot start a query at an offset, nor follow a tree.
type fused struct{ flash }

func (f fused) forward(q *Node, seen view) (out, logMass *Node) {
	k, v, bias := readWhole(seen)
	return f.Forward(q, k, v, bias, seen.lengths)
}

func (f fused) backward(q *Node, seen view, out, logMass, dOut *Node, totals []*Node, add scatter) (dQ *Node, newTotals []*Node) {
	k, v, bias := readWhole(seen)
	dQ, dK, dV := f.Backward(q, k, v, bias, seen.lengths, out, logMass, dOut)
	return dQ, add(totals, Const(q.Graph(), int32(0)), dK, dV)
}

func readWhole(seen view) (k, v, bias *Node) {
	k, v, mask := seen.read(Const(seen.lengths.Graph(), int32(0)), seen.keys)
	return k, v, InsertAxes(ConvertDType(mask, k.DType()), 1)
}
