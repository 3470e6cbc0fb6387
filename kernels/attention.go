package kernels

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// hidden is added to a logit that must get no probability. It is finite, so that
// differences of such logits, and their products with zero, are not NaN.
const hidden = -1e30

// TreeAttention is causal attention over token trees laid out depth first, in which
// token j is an ancestor of token i exactly if j ≤ i < the end of j's subtree.
//
// The tokens are cut into equal blocks. A block can see only itself and the path to its
// first token, so the cost grows with tokens × depth, not with tokens². For each block,
// visible lists those tokens and ends their subtrees' ends, which are 0 for padding.
//
// q is [tokens, heads, dim]; k and v are [tokens, KV heads, dim]; visible and ends are
// [blocks, keys]. The result is shaped like q.
func TreeAttention(q, k, v, visible, ends *Node) *Node {
	blocks, tokens := visible.Shape().Dim(0), q.Shape().Dim(0)
	query := Reshape(Iota(q.Graph(), shapes.Make(dtypes.Int32, tokens), 0), blocks, -1, 1)
	isAncestor := And(LessOrEqual(InsertAxes(visible, 1), query), LessThan(query, InsertAxes(ends, 1)))

	scores := maskedScores(groupHeads(q, blocks, k.Shape().Dim(1)), Rows(k, visible), isAncestor)
	// Dividing after the product spares several passes over the scores, forward and backward.
	weights := Exp(Sub(scores, StopGradient(ReduceAndKeep(scores, ReduceMax, -1))))
	return normalise(toFloat32(mix(weights, Rows(v, visible))), ReduceAndKeep(weights, ReduceSum, -1), q.DType())
}

// CachedAttention is causal attention over a cache that already holds the queries' own
// keys and values. Each row of queries reads one slot. The cache is read a span of
// positions at a time, as far as the furthest query, so one program serves every length.
// Spans beyond a row's own position leave its result unchanged to the last bit.
//
// q is [rows × queries, heads, dim]; keys and values are [slots, context, KV heads, dim],
// with context a multiple of span; slots is [rows]; positions is [rows, queries].
// The result is shaped like q. It has no gradient.
func CachedAttention(q, keys, values, slots, positions *Node, span int) *Node {
	g, rows := q.Graph(), slots.Shape().Dim(0)
	grouped := groupHeads(q, rows, keys.Shape().Dim(2))
	sums := shapes.Make(dtypes.Float32, grouped.Shape().Dimensions...)
	perQuery := sums.Clone()
	perQuery.Dimensions[4] = 1
	furthest := ReduceAllMax(positions)

	initial := []*Node{Const(g, int32(0)), FillScalar(g, perQuery, hidden), Zeros(g, perQuery), Zeros(g, sums)}
	final := device.While(initial,
		func(state []*Node) *Node { return LessOrEqual(state[0], furthest) },
		func(state []*Node) []*Node {
			start, peak, mass, sum := state[0], state[1], state[2], state[3]
			corner := Stack([]*Node{slots, BroadcastToDims(start, rows)}, 1)
			read := func(cache *Node) *Node {
				return Squeeze(GatherSlices(cache, []int{0, 1}, corner, []int{1, span}, false), 1)
			}
			key := Add(Iota(g, shapes.Make(dtypes.Int32, 1, 1, span), 2), start)
			scores := maskedScores(grouped, read(keys), LessOrEqual(key, InsertAxes(positions, -1)))

			newPeak := Max(peak, ReduceAndKeep(scores, ReduceMax, -1))
			weights, fade := Exp(Sub(scores, newPeak)), Exp(Sub(peak, newPeak))
			return []*Node{
				AddScalar(start, span),
				newPeak,
				Add(Mul(mass, fade), ReduceAndKeep(weights, ReduceSum, -1)),
				Add(Mul(sum, fade), toFloat32(mix(weights, read(values)))),
			}
		})
	return normalise(final[3], final[2], q.DType())
}

// groupHeads gives [blocks, KV heads, group, queries, dim], so that no key is repeated.
func groupHeads(q *Node, blocks, kvHeads int) *Node {
	heads, dim := q.Shape().Dim(1), q.Shape().Dim(2)
	return TransposeAllAxes(Reshape(q, blocks, -1, kvHeads, heads/kvHeads, dim), 0, 2, 3, 1, 4)
}

// normalise divides sums of values by their weights' mass, and undoes groupHeads.
func normalise(sums, mass *Node, dtype dtypes.DType) *Node {
	x, shape := ConvertDType(Div(sums, mass), dtype), sums.Shape()
	return Reshape(TransposeAllAxes(x, 0, 3, 1, 2, 4), -1, shape.Dim(1)*shape.Dim(2), shape.Dim(4))
}

// maskedScores takes grouped queries, keys [blocks, keys, KV heads, dim] and a mask
// [blocks, queries, keys], and gives [blocks, KV heads, group, queries, keys] in float32.
func maskedScores(q, k, allowed *Node) *Node {
	g := q.Graph()
	scores := toFloat32(Einsum("bkgqd,bksd->bkgqs", q, Transpose(k, 1, 2)))
	mask := Where(allowed, Const(g, float32(0)), Const(g, float32(hidden)))
	return Add(MulScalar(scores, 1/math.Sqrt(float64(q.Shape().Dim(4)))), InsertAxes(mask, 1, 1))
}

func mix(weights, v *Node) *Node {
	return Einsum("bkgqs,bksd->bkgqd", ConvertDType(weights, v.DType()), Transpose(v, 1, 2))
}
