// Package ops holds the graph functions that a device may have kernels of its own for: cuDNN's on a GPU, or the tuned
// ones of package cpu. Each function has its portable version in GoMLX beside it, and chooses by device.KernelsOf.
// Comments give shapes; indices are int32.
package ops

import (
	"fmt"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// Hidden is added to a logit that must get no probability. It is finite, so that
// differences of such logits, and their products with zero, are not NaN.
const Hidden = -1e30

func isTuned(x *Node) bool { return device.KernelsOf(x.Graph()).IsTuned() }

// floats is the shape of a float32 array. The tuned kernels keep every activation in one, whatever the type of the weights.
func floats(dims ...int) shapes.Shape { return shapes.Make(dtypes.Float32, dims...) }

// Widen converts to float32.
func Widen(x *Node) *Node { return ConvertDType(x, dtypes.Float32) }

// Rows returns table[indices[i]] for every i.
func Rows(table, indices *Node) *Node { return Gather(table, InsertAxes(indices, -1)) }

// Columns numbers the columns of a matrix.
func Columns(matrix *Node) *Node {
	return Iota(matrix.Graph(), shapes.Make(dtypes.Int32, matrix.Shape().Dimensions...), 1)
}

// misfit describes shapes that a tuned kernel must not be given.
// GoMLX checks the shapes of its own operations, but a kernel trusts its caller.
func misfit(what string, arrays ...*Node) error {
	var list []shapes.Shape
	for _, array := range arrays {
		list = append(list, array.Shape())
	}
	return fmt.Errorf("the shapes %v do not fit %s", list, what)
}

// GroupSize returns the largest number, up to most, that divides some rows.
func GroupSize(rows, most int) int {
	size := min(max(most, 1), rows)
	for rows%size != 0 {
		size--
	}
	return size
}

// inGroups walks the first axis of arrays that have this many rows, at most size at a time.
// It gives step the size that it settled on, which divides the rows.
func inGroups(rows, size int, state []*Node, step func(first *Node, size int, state []*Node) []*Node) []*Node {
	size = GroupSize(rows, size)
	g := state[0].Graph()
	if size == rows {
		return step(Const(g, int32(0)), size, state)
	}
	return device.For(Const(g, int32(rows)), size, state, func(first *Node, state []*Node) []*Node { return step(first, size, state) })
}

// window returns count elements of an axis, from start on.
func window(x *Node, axis int, start *Node, count int) *Node {
	dims := x.Shape().Clone().Dimensions
	dims[axis] = count
	return DynamicSlice(x, corner(x, axis, start), dims)
}

// place overwrites the elements of an axis from start on.
func place(x *Node, axis int, start, part *Node) *Node {
	return DynamicUpdateSlice(x, part, corner(x, axis, start))
}

func corner(x *Node, axis int, start *Node) []*Node {
	indices := make([]*Node, x.Rank())
	for i := range indices {
		indices[i] = Const(x.Graph(), int32(0))
	}
	indices[axis] = start
	return indices
}
