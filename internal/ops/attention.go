package ops

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// How much attention takes at once. The memory plan counts on the figures for a GPU.
const (
	GPUQueries = 2048    // enough to fill a GPU, while their keys and mask stay small
	GPUSpan    = 512     // keys of a cache, in portable attention
	cpuScores  = 1 << 18 // they stay in the processor's cache
	cpuSpan    = 64
)

// A view is what some rows of queries may see. Each row has a list of keys, which is read on demand.
type view struct {
	keys    int   // the room in each list
	lengths *Node // [rows]: no key from here on is allowed
	// read returns count keys and values from start on, [rows, count, KV heads, dim],
	// and a mask to add to the scores, [rows, queries, count].
	read func(start *Node, count int) (k, v, mask *Node)
}

// maskOf is 0 where margin, a whole number in float32, is not negative, and elsewhere far below any score.
// That is nearer to zero than Hidden, at which cuDNN's own scaling may overflow.
func maskOf(margin *Node) *Node { return MulScalar(ClipScalar(margin, -1, 0), 1<<41) }

// A scatter adds the gradients of the keys and values that a view read from start on to two totals.
type scatter func(totals []*Node, start, dK, dV *Node) []*Node

// An attender computes attention without holding a view's scores. Queries, results and their
// gradients are [rows, queries, heads, dim]. logMass, the logarithm of each softmax's
// denominator, is [rows, heads, queries] in float32.
type attender interface {
	forward(q *Node, seen view) (out, logMass *Node)
	backward(q *Node, seen view, out, logMass, dOut *Node, totals []*Node, add scatter) (dQ *Node, newTotals []*Node)
}

// spans is the portable attender. It reads a span of keys at a time, as far as the longest
// row, so length is not a shape. Spans beyond a row's own length change no bit of its result.
type spans struct {
	size, kvHeads int
	scale         float64
}

func newSpans(size int, k *Node) spans {
	return spans{size: size, kvHeads: k.Shape().Dim(-2), scale: 1 / math.Sqrt(float64(k.Shape().Dim(-1)))}
}

func (s spans) forward(q *Node, seen view) (out, logMass *Node) {
	g, grouped := q.Graph(), s.group(q)
	sums := shapes.Make(dtypes.Float32, grouped.Shape().Dimensions...)
	perQuery := sums.Clone()
	perQuery.Dimensions[4] = 1

	initial := []*Node{FillScalar(g, perQuery, Hidden), Zeros(g, perQuery), Zeros(g, sums)}
	final := device.For(ReduceAllMax(seen.lengths), s.size, initial, func(start *Node, state []*Node) []*Node {
		peak, mass, sum := state[0], state[1], state[2]
		k, v, mask := seen.read(start, s.size)
		scores := s.scores(grouped, k, mask)
		newPeak := Max(peak, ReduceAndKeep(scores, ReduceMax, -1))
		weights, fade := Exp(Sub(scores, newPeak)), Exp(Sub(peak, newPeak))
		return []*Node{
			newPeak,
			Add(Mul(mass, fade), ReduceAndKeep(weights, ReduceSum, -1)),
			Add(Mul(sum, fade), mix(weights, v)),
		}
	})
	peak, mass, sum := final[0], final[1], final[2]
	return ungroup(Div(sum, mass), q), Reshape(Add(peak, Log(mass)), q.Shape().Dim(0), -1, q.Shape().Dim(1))
}

func (s spans) backward(q *Node, seen view, out, logMass, dOut *Node, totals []*Node, add scatter) (dQ *Node, newTotals []*Node) {
	grouped, dGrouped := s.group(q), s.group(dOut)
	expected := ReduceAndKeep(Mul(Widen(s.group(out)), Widen(dGrouped)), ReduceSum, -1)
	logMass = ReshapeWithShape(logMass, expected.Shape())
	// Transposed out here, so that the loop never has to transpose the scores.
	flip := func(x *Node) *Node { return TransposeAllAxes(x, 0, 1, 4, 2, 3) }
	flipped, dFlipped := flip(grouped), flip(dGrouped)
	perKey := func(flipped, weights *Node) *Node {
		return TransposeAllAxes(Einsum("bkdgq,bkgqs->bkds", flipped, ConvertDType(weights, q.DType())), 0, 3, 1, 2)
	}

	initial := append([]*Node{ZerosLike(Widen(grouped))}, totals...)
	final := device.For(ReduceAllMax(seen.lengths), s.size, initial, func(start *Node, state []*Node) []*Node {
		k, v, mask := seen.read(start, s.size)
		weights := Exp(Sub(s.scores(grouped, k, mask), logMass))
		dScores := MulScalar(Mul(weights, Sub(match(dGrouped, v), expected)), s.scale)
		dQ := Add(state[0], mix(dScores, k))
		dK, dV := perKey(flipped, dScores), perKey(dFlipped, weights)
		return append([]*Node{dQ}, add(state[1:], start, dK, dV)...)
	})
	return ungroup(final[0], q), final[1:]
}

// group gives [rows, KV heads, group, queries, dim], so that no key is repeated.
func (s spans) group(q *Node) *Node {
	shape := q.Shape()
	return TransposeAllAxes(Reshape(q, shape.Dim(0), shape.Dim(1), s.kvHeads, -1, shape.Dim(3)), 0, 2, 3, 1, 4)
}

func ungroup(grouped, like *Node) *Node {
	return ReshapeWithShape(TransposeAllAxes(ConvertDType(grouped, like.DType()), 0, 3, 1, 2, 4), like.Shape())
}

// scores is [rows, KV heads, group, queries, keys], in float32.
func (s spans) scores(grouped, k, mask *Node) *Node {
	return Add(MulScalar(match(grouped, k), s.scale), InsertAxes(mask, 1, 1))
}

// For one query, a CPU spends far longer copying keys into the shape of a product than multiplying.
// Sums of multiples read them where they lie, provided that they are written as XLA can fuse
// and vectorise them: over at most longestSum terms, and not along the last axis.
const longestSum, lanes = 32, 8

func isThin(grouped, k *Node) bool {
	shape := k.Shape()
	return device.IsCPU(k.Graph()) && grouped.Shape().Dim(3) == 1 && shape.Dim(1)%longestSum == 0 && shape.Dim(3)%lanes == 0
}

// match multiplies grouped queries by keys [rows, keys, KV heads, dim].
func match(grouped, k *Node) *Node {
	if !isThin(grouped, k) {
		// Qwen2.5's scores can be in the hundreds, where bfloat16 has no fractions.
		rowsAndHeads := []int{0, 1}
		return Dot(grouped, Transpose(k, 1, 2)).WithOutputDType(dtypes.Float32).General([]int{4}, rowsAndHeads, []int{3}, rowsAndHeads)
	}
	rows, keys, kvHeads, dim := k.Shape().Dim(0), k.Shape().Dim(1), k.Shape().Dim(2), k.Shape().Dim(3)
	terms := Mul(Reshape(Widen(grouped), rows, 1, kvHeads, -1, dim/lanes, lanes), Reshape(Widen(k), rows, keys, kvHeads, 1, -1, lanes))
	byLane := Split(ReduceSum(terms, 4), 4, lanes)
	for _, lane := range byLane[1:] {
		byLane[0] = Add(byLane[0], lane)
	}
	return TransposeAllAxes(byLane[0], 0, 2, 3, 4, 1)
}

// mix sums values [rows, keys, KV heads, dim] by weights that are shaped like scores.
func mix(weights, v *Node) *Node {
	if !isThin(weights, v) {
		return Widen(Einsum("bkgqs,bksd->bkgqd", ConvertDType(weights, v.DType()), Transpose(v, 1, 2)))
	}
	rows, runs, kvHeads := v.Shape().Dim(0), v.Shape().Dim(1)/longestSum, v.Shape().Dim(2)
	inRuns := TransposeAllAxes(Reshape(Widen(v), rows, runs, longestSum, kvHeads, 1, -1), 0, 1, 3, 4, 2, 5)
	terms := Mul(TransposeAllAxes(Reshape(weights, rows, kvHeads, -1, runs, longestSum, 1), 0, 3, 1, 2, 4, 5), inRuns)
	return InsertAxes(ReduceSum(pinned(ReduceSum(terms, 4)), 1), 3)
}

func checkHeads(q, k, v *Node) {
	queries, keys := q.Shape(), k.Shape()
	if !v.Shape().Equal(keys) || queries.Dim(0) != keys.Dim(0) || queries.Dim(1)%keys.Dim(1) != 0 || queries.Dim(2) != keys.Dim(2) {
		panic(misfit("attention", q, k, v))
	}
}
