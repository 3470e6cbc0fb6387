package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// Delta is what the gated delta rule takes of each token, in float32. Each value head has a state S, [key width, value width],
// which a token decays, corrects towards its value, and reads:
//
//	S ← exp(log decay)·S      S ← S + strength·k·(v − Sᵀk)ᵀ      out = Sᵀq
//
// Neighbouring value heads share a key head.
type Delta struct {
	Q, K                 *Node // [tokens, key heads, key width]
	V                    *Node // [tokens, value heads, value width]
	LogDecays, Strengths *Node // [tokens, value heads]
}

func (d Delta) nodes() []*Node { return []*Node{d.Q, d.K, d.V, d.LogDecays, d.Strengths} }

// states is the shape of so many states of every head.
func (d Delta) states(count int) shapes.Shape {
	return floats(count, d.V.Shape().Dim(1), d.K.Shape().Dim(2), d.V.Shape().Dim(2))
}

func (d Delta) check() {
	tokens, heads := d.V.Shape().Dim(0), d.V.Shape().Dim(1)
	keys, gates := floats(tokens, d.K.Shape().Dim(1), d.K.Shape().Dim(2)), floats(tokens, heads)
	fits := d.Q.Shape().Equal(keys) && d.K.Shape().Equal(keys) && d.LogDecays.Shape().Equal(gates) && d.Strengths.Shape().Equal(gates)
	if !fits || heads%keys.Dim(1) != 0 || d.V.DType() != dtypes.Float32 {
		panic(misfit("the delta rule", d.nodes()...))
	}
}

// Chunks is a forest of tokens, as a forest of chunks. A chunk holds consecutive tokens of one path, and paths that
// part within a chunk each have their own.
type Chunks struct {
	Tokens  *Node // [chunks, size]: each chunk's tokens, then −1
	Parents *Node // [chunks]: an earlier chunk, or −1
	Places  *Node // [tokens]: where among Tokens each token's result is taken from, or −1 for padding
	Count   *Node // [1]: how many chunks are in use
}

// TreeDelta runs the rule along every path of a forest, from states of zero. The result is shaped like V.
func TreeDelta(d Delta, c Chunks) *Node {
	d.check()
	if isTuned(d.V) {
		return tunedTreeDelta(d, c)
	}
	terms := d.inChunks(IsNonNegative(c.Tokens), func(x *Node) *Node { return Rows(x, MaxScalar(c.Tokens, 0)) })
	before := AddScalar(c.Parents, 1)
	out := terms.results(Rows(terms.exits(before, Reshape(c.Count)), before))
	return Paths{Places: c.Places}.byToken(out)
}

// exits returns a state of zero, and then the state after each chunk. A chunk starts from the one that before names.
func (t chunkTerms) exits(before, count *Node) *Node {
	g := count.Graph()
	dims := t.states().Dimensions
	dims[0]++
	entryOf := func(exits, chunk *Node) *Node { return window(exits, 0, Reshape(window(before, 0, chunk, 1)), 1) }
	exits := device.For(count, 1, []*Node{Zeros(g, floats(dims...))}, func(chunk *Node, s []*Node) []*Node {
		exit := OptimizationBarrier(t.of(chunk).exit(entryOf(s[0], chunk)))
		return []*Node{place(s[0], 0, AddScalar(chunk, 1), exit)}
	})[0]

	return device.WithGradient(exits, []*Node{t.updates, t.corrections, t.keys, t.decay}, func(dExits *Node) []*Node {
		// Children follow their parents, so going backwards a chunk has its whole gradient before it passes that on.
		dExits = device.For(count, 1, []*Node{dExits}, func(done *Node, s []*Node) []*Node {
			chunk := Sub(AddScalar(count, -1), done)
			one, dExit := t.of(chunk), window(s[0], 0, AddScalar(chunk, 1), 1)
			dEntry := Sub(Mul(one.decay, dExit), transposedTimes(one.corrections, times(one.keys, dExit)))
			total := OptimizationBarrier(Add(entryOf(s[0], chunk), dEntry))
			return []*Node{place(s[0], 0, Reshape(window(before, 0, chunk, 1)), total)}
		})[0]
		dExits = Slice(dExits, AxisRange(1))
		entries, dUpdates := Rows(exits, before), times(t.keys, dExits)
		return []*Node{
			dUpdates,
			Neg(timesTransposed(dUpdates, entries)),
			timesTransposed(t.corrected(entries), dExits),
			ReduceAndKeep(Mul(entries, dExits), ReduceSum, 2, 3),
		}
	})
}

func tunedTreeDelta(d Delta, c Chunks) *Node {
	chunks := c.Tokens.Shape().Dim(0)
	if c.Parents.Shape().Size() != chunks || c.Places.Shape().Size() != d.V.Shape().Dim(0) {
		panic(misfit("a forest of chunks", d.V, c.Tokens, c.Parents, c.Places))
	}
	inputs := append(d.nodes(), c.Tokens, c.Parents, c.Places, c.Count)
	results := device.Tuned{Name: "delta_tree", Inputs: inputs, Results: []shapes.Shape{d.V.Shape(), d.V.Shape(), d.states(chunks)}}.Build()
	return device.WithGradient(results[0], d.nodes(), func(dOut *Node) []*Node {
		backward := device.Tuned{Name: "delta_tree_backward", Inputs: append(append(inputs, results...), dOut)}
		for _, input := range d.nodes() {
			backward.Results = append(backward.Results, input.Shape())
		}
		backward.Results = append(backward.Results, d.states(chunks), d.states(1))
		return backward.Build()[:len(d.nodes())]
	})
}

// Slots says whose state each row of a batch goes on from. The rows are as in Pages. Those of one sequence are
// neighbours and in order, and all but the last of them are full. A row that starts at 0 ignores what its slot held.
type Slots struct {
	Numbers, Starts, Counts *Node // [rows]
}

func (s Slots) rows() int { return s.Numbers.Shape().Dim(0) }

func (s Slots) isToken(room int) *Node {
	return Pages{Starts: s.Starts, Counts: s.Counts}.isToken(room)
}

// held returns what the rows' slots hold of their sequences.
func (s Slots) held(slots *Node) *Node {
	entries := Rows(slots, s.Numbers)
	return Where(IsPositive(s.Starts), entries, ZerosLike(entries))
}

// store writes the entries of some rows to their slots.
func (s Slots) store(slots, entries, isStored *Node) *Node {
	nowhere := Const(slots.Graph(), int32(slots.Shape().Dim(0)))
	return device.Overwrite(slots, InsertAxes(Where(isStored, s.Numbers, nowhere), -1), entries)
}

// SlotDelta runs the rule on from states, [slots, value heads, key width, value width], and updates them.
// The result is shaped like V, and is finite but meaningless for padding. It has no gradient.
func SlotDelta(d Delta, states *Node, at Slots) (out, newStates *Node) {
	d.check()
	room := d.V.Shape().Dim(0) / at.rows()
	if !states.Shape().Equal(d.states(states.Shape().Dim(0))) || room*at.rows() != d.V.Shape().Dim(0) {
		panic(misfit("the delta rule's states", d.K, d.V, states, at.Numbers))
	}
	switch {
	case isTuned(d.V):
		results := device.Tuned{
			Name: "delta_slots", Inputs: append(d.nodes(), states, at.Numbers, at.Starts, at.Counts),
			Results: []shapes.Shape{d.V.Shape(), states.Shape()}, InPlace: map[int]int{1: 5},
		}.Build()
		return results[0], results[1]
	case room == 1:
		return d.step(states, at)
	}
	return d.overPieces(states, at, room)
}

// step takes one token of each row, and reads the states once for both the key and the query.
func (d Delta) step(states *Node, at Slots) (out, newStates *Node) {
	heads := d.V.Shape().Dim(1)
	q, k := InsertAxes(toValueHeads(d.Q, heads), -1), InsertAxes(toValueHeads(d.K, heads), -1)
	decayed := Mul(at.held(states), InsertAxes(Exp(d.LogDecays), -1, -1))
	read := func(x *Node) *Node { return ReduceSum(Mul(decayed, x), 2) }
	update := Mul(Sub(d.V, read(k)), InsertAxes(d.Strengths, -1))
	out = Add(read(q), Mul(update, ReduceSum(Mul(q, k), 2)))
	// Fused with the write, a read would need a copy of all the states.
	both := OptimizationBarriers(out, Add(decayed, Mul(k, InsertAxes(update, 2))))
	return both[0], at.store(states, both[1], IsPositive(at.Counts))
}

// overPieces takes each row as a chunk, one after another, so that a row finds in its slot what the one before has left.
func (d Delta) overPieces(states *Node, at Slots, room int) (out, newStates *Node) {
	g := states.Graph()
	terms := d.inChunks(at.isToken(room), func(x *Node) *Node {
		return Reshape(x, append([]int{at.rows(), room}, x.Shape().Dimensions[1:]...)...)
	})
	final := device.For(Const(g, int32(at.rows())), 1, []*Node{states, Zeros(g, terms.states())}, func(row *Node, s []*Node) []*Node {
		one := Slots{window(at.Numbers, 0, row, 1), window(at.Starts, 0, row, 1), window(at.Counts, 0, row, 1)}
		entry := OptimizationBarrier(one.held(s[0]))
		return []*Node{one.store(s[0], terms.of(row).exit(entry), IsPositive(one.Counts)), place(s[1], 0, row, entry)}
	})
	return ReshapeWithShape(terms.results(final[1]), d.V.Shape()), final[0]
}

// toValueHeads repeats each key head in place, [tokens, key heads, width].
func toValueHeads(x *Node, valueHeads int) *Node {
	tokens, heads, width := x.Shape().Dim(0), x.Shape().Dim(1), x.Shape().Dim(2)
	return Reshape(BroadcastToDims(InsertAxes(x, 2), tokens, heads, valueHeads/heads, width), tokens, valueHeads, width)
}
