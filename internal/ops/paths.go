package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// Paths lays token trees out with a row for each path from a root to a leaf. A token that paths share is in each of their rows.
type Paths struct {
	Tokens  *Node // [rows, length]: each row's tokens, and then any token
	Lengths *Node // [rows]: at least 1
	Places  *Node // [tokens]: row × length + position, for one row that holds the token; −1 for padding
}

// PathAttention is TreeAttention through cuDNN's own causal mask, in bfloat16. It needs no bias, and skips the keys that
// are hidden, but attends again to all that paths share. The result for padding is 0.
func PathAttention(q, k, v *Node, paths Paths) *Node {
	var cuDNN device.CuDNN
	inRows := func(x *Node) *Node { return Rows(x, paths.Tokens) }
	kept := device.Keep(q.Graph(), 2, func() []*Node {
		out, logMass := cuDNN.ForwardRows(inRows(q), inRows(k), inRows(v), paths.Lengths)
		return []*Node{paths.byToken(out), paths.byToken(Transpose(logMass, 1, 2))}
	})
	out, logMass := kept[0], kept[1]
	return device.WithGradient(out, []*Node{q, k, v}, func(dOut *Node) []*Node {
		dRows := inRows(dOut)
		dRows = Where(paths.isPlace(), dRows, ZerosLike(dRows)) // so that a shared token's counts once
		massRows := Transpose(inRows(logMass), 1, 2)
		dQ, dK, dV := cuDNN.BackwardRows(inRows(q), inRows(k), inRows(v), paths.Lengths, inRows(out), massRows, dRows)
		return []*Node{paths.byToken(dQ), paths.sumByToken(dK, k), paths.sumByToken(dV, v)}
	})
}

// byToken takes each token's entry from its place.
func (p Paths) byToken(rows *Node) *Node {
	flat := Reshape(rows, append([]int{-1}, rows.Shape().Dimensions[2:]...)...)
	entries := Rows(flat, MaxScalar(p.Places, 0))
	return Where(IsNonNegative(p.Places), entries, ZerosLike(entries))
}

// isPlace is [rows, length].
func (p Paths) isPlace() *Node {
	return Equal(Rows(p.Places, p.Tokens), IotaFull(p.Tokens.Graph(), shapes.Make(dtypes.Int32, p.Tokens.Shape().Dimensions...)))
}

// sumByToken adds up each token's entries in all the rows, into the shape and type of like.
func (p Paths) sumByToken(rows, like *Node) *Node {
	// cuDNN may leave anything beyond a row's length, so that goes to no token.
	nowhere := Const(rows.Graph(), int32(like.Shape().Dim(0)))
	owners := Where(LessThan(Columns(p.Tokens), InsertAxes(p.Lengths, -1)), p.Tokens, nowhere)
	return ConvertDType(ScatterSum(ZerosLike(Widen(like)), InsertAxes(owners, -1), Widen(rows), false, false), like.DType())
}
