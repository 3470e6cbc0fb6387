package selfcheck

import (
	"math"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/forest"
)

// A treeCase is a pack for training's attention.
type treeCase struct {
	name string
	forest.Forest
	tokens      int // that are not padding
	block, keys int
	grid        *forest.Grid // if the kernel is to take it as paths
	shift       float64      // of every score, which changes no probability
}

// fork is a trunk with two branches, none of which ends where a block does.
func fork() treeCase {
	c := treeCase{name: "training", tokens: context, block: 64, keys: context}
	c.Grow(-1, 150)
	c.Grow(69, context-150)
	return c
}

// hardForests have what has made cuDNN return NaN: queries whose first tiles of keys are wholly hidden, as those of a root in
// mid-block and of padding are; and scores so low that the reciprocal of their softmax's denominator overflows.
func hardForests() []treeCase {
	const lowScores = -150
	// Six blocks are more than one call takes, so the loop around it runs.
	large := treeCase{name: "training on several trees", tokens: 2900, block: 512, keys: 1536, shift: lowScores}
	large.Grow(-1, 830)
	large.Grow(-1, 700)
	large.Grow(830+149, 570)
	large.Grow(-1, 800)
	large.PadTo(6 * large.block)

	asPaths := large
	asPaths.name, asPaths.grid = "training on causal rows", &forest.Grid{Rows: 5, Length: 832}

	// One kernel has failed only where the keys were 64 more than a multiple of 128.
	short := treeCase{name: "training on short trees", tokens: 180, block: 64, keys: 192, shift: lowScores}
	short.Grow(-1, 180)
	short.PadTo(192)
	return []treeCase{large, asPaths, short}
}

func (c comparison) trees(h Heads, t treeCase) {
	size := t.Len()
	numbers := []*device.Buffer{
		c.noise(size, h.Count, h.Dim), c.noise(size, h.KVCount, h.Dim), c.noise(size, h.KVCount, h.Dim), c.noise(t.tokens, h.Count, h.Dim),
	}
	c.check(t.name, numbers, func(f functions, g *Graph, x []*Node) []*Node {
		q, k := shifted(x[0], x[1], t.shift)
		return withGradients(Slice(t.attend(f, q, k, x[2]), AxisRange(0, t.tokens)), x[3], x[:3])
	})
}

// attend goes by paths only under cuDNN. The portable version of either form goes by blocks.
func (t treeCase) attend(f functions, q, k, v *Node) *Node {
	g := q.Graph()
	matrix := func(values []int32, columns int) *Node { return Reshape(Const(g, values), -1, columns) }
	if t.grid != nil && device.KernelsOf(g).CuDNN {
		tokens, lengths, places := t.Paths(*t.grid)
		return f.paths(q, k, v, ops.Paths{Tokens: matrix(tokens, t.grid.Length), Lengths: Const(g, lengths), Places: Const(g, places)})
	}
	visible, ends := t.Visibility(t.block, t.keys)
	return f.tree(q, k, v, matrix(visible, t.keys), matrix(ends, t.keys))
}

// shifted spends the last number of each head on adding the same to every score.
func shifted(q, k *Node, shift float64) (newQ, newK *Node) {
	if shift == 0 {
		return q, k
	}
	const inQueries = 32
	dim := q.Shape().Dim(2)
	endIn := func(x *Node, value float64) *Node {
		return GrowRight(Slice(x, AxisRange(), AxisRange(), AxisRange(0, dim-1)), 2, 1, value)
	}
	return endIn(q, inQueries), endIn(k, shift*math.Sqrt(float64(dim))/inQueries)
}
