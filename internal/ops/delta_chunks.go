package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// chunkTerms is the delta rule in the chunked form of Yang et al., "Gated Delta Networks" (2024): all that can be computed of a chunk
// before the state S at its entry is known. Each array is [chunks, value heads, tokens, width].
//
// The tokens write U = updates − corrections·S, and leave the state decay·S + keysᵀ·U. Their results are queries·S + scores·U.
type chunkTerms struct {
	updates, corrections *Node
	keys                 *Node // decayed to the exit
	queries              *Node // decayed from the entry
	scores               *Node // of each query with the keys up to its own
	decay                *Node // of the whole chunk: [chunks, value heads, 1, 1]
}

// inChunks takes the function that lays tokens out as [chunks, size, ...]. A place that is no token leaves the state alone.
func (d Delta) inChunks(isToken *Node, layOut func(*Node) *Node) chunkTerms {
	g, heads, size := isToken.Graph(), d.V.Shape().Dim(1), isToken.Shape().Dim(1)
	byHead := func(x *Node) *Node { return Transpose(layOut(x), 1, 2) }
	gate := func(x *Node) *Node { return Mul(byHead(x), InsertAxes(Widen(isToken), 1)) }
	q, k, v := byHead(toValueHeads(d.Q, heads)), byHead(toValueHeads(d.K, heads)), byHead(d.V)
	strengths := InsertAxes(gate(d.Strengths), -1)

	row, column := squareIndices(g, size)
	isPast, isStrictlyPast := Widen(LessOrEqual(column, row)), Widen(LessThan(column, row))
	sums := Dot(gate(d.LogDecays), Reshape(isPast, size, size)).General([]int{2}, nil, []int{1}, nil)
	sinceEntry, whole := InsertAxes(sums, -1), InsertAxes(Slice(sums, AxisRange(), AxisRange(), AxisRange(size-1)), -1)
	// The differences are masked before the exponential too, where those of later tokens would overflow.
	between := Mul(Exp(Mul(Sub(sinceEntry, InsertAxes(sums, 2)), isPast)), isPast)

	strongKeys := Mul(k, strengths)
	solver := unitTriangularInverse(Mul(Mul(timesTransposed(strongKeys, k), between), isStrictlyPast))
	return chunkTerms{
		updates:     times(solver, Mul(v, strengths)),
		corrections: times(solver, Mul(strongKeys, Exp(sinceEntry))),
		keys:        Mul(k, Exp(Sub(whole, sinceEntry))),
		queries:     Mul(q, Exp(sinceEntry)),
		scores:      Mul(timesTransposed(q, k), between),
		decay:       Exp(whole),
	}
}

// unitTriangularInverse returns (I + a)⁻¹ for matrices that are zero from the diagonal up. It merges the inverses of blocks in pairs.
// The series (I − a)(I + a²)(I + a⁴)… would take as many products, but loses every digit when keys are alike.
func unitTriangularInverse(a *Node) *Node {
	g, size := a.Graph(), a.Shape().Dim(-1)
	row, column := squareIndices(g, size)
	// joining keeps the lower left quarter of each block that is twice as wide.
	joining := func(width int32) *Node {
		isSame := func(width int32) *Node { return Equal(Div(row, Const(g, width)), Div(column, Const(g, width))) }
		return Mul(a, Widen(LogicalAnd(isSame(2*width), LogicalNot(isSame(width)))))
	}
	inverse := Sub(Widen(Equal(row, column)), joining(1))
	for width := int32(2); int(width) < size; width *= 2 {
		inverse = Sub(inverse, times(times(inverse, joining(width)), inverse))
	}
	return device.WithGradient(inverse, []*Node{a}, func(d *Node) []*Node {
		return []*Node{Neg(timesTransposed(transposedTimes(inverse, d), inverse))}
	})
}

func squareIndices(g *Graph, size int) (row, column *Node) {
	square := shapes.Make(dtypes.Int32, 1, 1, size, size)
	return Iota(g, square, 2), Iota(g, square, 3)
}

// states is the shape of a state for each chunk.
func (t chunkTerms) states() shapes.Shape {
	return floats(t.keys.Shape().Dim(0), t.keys.Shape().Dim(1), t.keys.Shape().Dim(3), t.updates.Shape().Dim(3))
}

// of returns those terms of one chunk that lead to its exit.
func (t chunkTerms) of(chunk *Node) chunkTerms {
	one := func(x *Node) *Node { return window(x, 0, chunk, 1) }
	return chunkTerms{updates: one(t.updates), corrections: one(t.corrections), keys: one(t.keys), decay: one(t.decay)}
}

func (t chunkTerms) corrected(entries *Node) *Node {
	return Sub(t.updates, times(t.corrections, entries))
}

func (t chunkTerms) exit(entries *Node) *Node {
	return Add(Mul(t.decay, entries), transposedTimes(t.keys, t.corrected(entries)))
}

// results returns [chunks, size, value heads, value width].
func (t chunkTerms) results(entries *Node) *Node {
	return Transpose(Add(times(t.queries, entries), times(t.scores, t.corrected(entries))), 1, 2)
}

// These multiply the matrices in the last two of four axes.

func times(a, b *Node) *Node           { return batchedProduct(a, 3, b, 2) }
func timesTransposed(a, b *Node) *Node { return batchedProduct(a, 3, b, 3) }
func transposedTimes(a, b *Node) *Node { return batchedProduct(a, 2, b, 2) }

func batchedProduct(a *Node, aAxis int, b *Node, bAxis int) *Node {
	return Dot(a, b).General([]int{aAxis}, []int{0, 1}, []int{bAxis}, []int{0, 1})
}
