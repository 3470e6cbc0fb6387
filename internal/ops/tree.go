package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// TreeAttention is kernels.TreeAttention, with whichever kernels the graph has.
func TreeAttention(q, k, v, visible, ends *Node) *Node {
	switch kernels := device.KernelsOf(q.Graph()); {
	case kernels.IsTuned():
		return tunedTreeAttention(Widen(q), Widen(k), Widen(v), visible, ends)
	case kernels.CuDNN:
		return FusedTreeAttention(q, k, v, visible, ends)
	}
	block, queries := q.Shape().Dim(0)/visible.Shape().Dim(0), GPUQueries
	if device.IsCPU(q.Graph()) {
		queries = cpuScores / (q.Shape().Dim(1) * block)
	}
	return treeAttention(newSpans(block, k), queries, q, k, v, visible, ends)
}

// FusedTreeAttention is TreeAttention through cuDNN, in bfloat16.
func FusedTreeAttention(q, k, v, visible, ends *Node) *Node {
	block, keyWidth := q.Shape().Dim(0)/visible.Shape().Dim(0), k.Shape().Dim(1)*k.Shape().Dim(2)
	return treeAttention(fused{device.CuDNN{}}, FusedQueries(block, visible.Shape().Dim(1)*keyWidth), q, k, v, visible, ends)
}

// FusedQueries is how many FusedTreeAttention takes at once, when each block's list of keys has so many numbers.
// Every block gets a copy of its keys, so very long lists go fewer at a time.
func FusedQueries(block, listSize int) int {
	const mostGathered = 1 << 28
	return min(GPUQueries, block*max(mostGathered/listSize, 1))
}

// treeAttention takes about this many queries at a time.
func treeAttention(a attender, queries int, q, k, v, visible, ends *Node) *Node {
	g, blocks, heads := q.Graph(), visible.Shape().Dim(0), q.Shape().Dim(1)
	block := q.Shape().Dim(0) / blocks
	inBlocks := func(x *Node) *Node { return Reshape(x, blocks, block, heads, -1) }
	f := forest{k, v, visible, ends, block}

	kept := device.Keep(g, 2, func() []*Node {
		empty := []*Node{ZerosLike(inBlocks(q)), Zeros(g, shapes.Make(dtypes.Float32, blocks, heads, block))}
		return inGroups(blocks, queries/block, empty, func(first *Node, size int, state []*Node) []*Node {
			seen, _ := f.view(first, size)
			out, logMass := a.forward(window(inBlocks(q), 0, first, size), seen)
			return []*Node{place(state[0], 0, first, out), place(state[1], 0, first, logMass)}
		})
	})
	out, logMass := kept[0], kept[1]

	return device.WithGradient(ReshapeWithShape(out, q.Shape()), []*Node{q, k, v}, func(dOut *Node) []*Node {
		empty := []*Node{ZerosLike(out), ZerosLike(Widen(k)), ZerosLike(Widen(v))}
		d := inGroups(blocks, queries/block, empty, func(first *Node, size int, state []*Node) []*Node {
			part := func(x *Node) *Node { return window(x, 0, first, size) }
			seen, add := f.view(first, size)
			dQ, totals := a.backward(part(inBlocks(q)), seen, part(out), part(logMass), part(inBlocks(dOut)), state[1:], add)
			return append([]*Node{place(state[0], 0, first, dQ)}, totals...)
		})
		return []*Node{ReshapeWithShape(d[0], q.Shape()), ConvertDType(d[1], k.DType()), ConvertDType(d[2], v.DType())}
	})
}

func tunedTreeAttention(q, k, v, visible, ends *Node) *Node {
	checkHeads(q, k, v)
	tokens, heads, kvHeads, dim := q.Shape().Dim(0), q.Shape().Dim(1), k.Shape().Dim(1), k.Shape().Dim(2)
	if tokens%visible.Shape().Dim(0) != 0 || !ends.Shape().Equal(visible.Shape()) {
		panic(misfit("a tree", q, visible, ends))
	}
	inputs := []*Node{q, k, v, visible, ends}
	forward := device.Tuned{Name: "tree_attention", Inputs: inputs, Results: []shapes.Shape{q.Shape(), floats(tokens, heads)}}
	kept := device.Keep(q.Graph(), 2, forward.Build)
	return device.WithGradient(kept[0], []*Node{q, k, v}, func(dOut *Node) []*Node {
		scratch := floats(kvHeads, GradientParts(kvHeads), 2, tokens, dim)
		return device.Tuned{
			Name: "tree_attention_backward", Inputs: append(inputs, kept[0], kept[1], dOut),
			Results: []shapes.Shape{q.Shape(), k.Shape(), v.Shape(), scratch},
		}.Build()[:3]
	})
}

// GradientParts is how many separate totals the tuned TreeAttention keeps of the gradients of its keys and values.
// The order of a sum must not depend on the number of threads, so the work is cut into a fixed number of items.
func GradientParts(kvHeads int) int {
	const items = 12
	return (items + kvHeads - 1) / kvHeads
}

type forest struct {
	k, v, visible, ends *Node
	block               int
}

// view returns what some blocks see, and how their gradients get back to the keys and values.
func (f forest) view(first *Node, blocks int) (view, scatter) {
	g := first.Graph()
	visible, ends := window(f.visible, 0, first, blocks), window(f.ends, 0, first, blocks)
	query := Widen(Reshape(Add(Iota(g, shapes.Make(dtypes.Int32, blocks*f.block), 0), MulScalar(first, f.block)), blocks, -1, 1))
	isKey := GreaterThan(ends, ZerosLike(ends))

	// Rounded up to whole blocks, the lists can be read a block at a time.
	padding := (f.block - visible.Shape().Dim(1)%f.block) % f.block
	pad := func(x *Node, value float64) *Node {
		if padding == 0 {
			return x
		}
		return GrowRight(x, 1, padding, value)
	}
	lengths := ReduceMax(Where(isKey, AddScalar(Columns(ends), 1), ZerosLike(ends)), 1)
	// cuDNN may leave anything in the gradient of padding, so that goes to no row.
	nowhere := float64(f.k.Shape().Dim(0))
	owners := pad(Where(isKey, visible, Scalar(g, dtypes.Int32, nowhere)), nowhere)
	visible, ends = pad(visible, 0), pad(ends, 0)

	read := func(start *Node, count int) (k, v, mask *Node) {
		rows := window(visible, 1, start, count)
		firstSeer, lastSeer := Widen(InsertAxes(rows, 1)), Widen(InsertAxes(AddScalar(window(ends, 1, start, count), -1), 1))
		return Rows(f.k, rows), Rows(f.v, rows), maskOf(Min(Sub(query, firstSeer), Sub(lastSeer, query)))
	}
	add := func(totals []*Node, start, dK, dV *Node) []*Node {
		rows := InsertAxes(window(owners, 1, start, dK.Shape().Dim(1)), -1)
		return []*Node{ScatterSum(totals[0], rows, Widen(dK), false, false), ScatterSum(totals[1], rows, Widen(dV), false, false)}
	}
	return view{keys: visible.Shape().Dim(1), lengths: lengths, read: read}, add
}
