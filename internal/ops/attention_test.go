package ops

import (
	"fmt"
	"math"
	"testing"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device/cpu"
)

const testHeads, testKVHeads, testDim = 6, 2, 22 // so that no vector is full

// plain is attention as a textbook has it, with all the scores. As a stand-in for cuDNN it is
// as careless as that may be: the gradients of keys beyond the lengths are NaN.
type plain struct{}

func (plain) Forward(q, k, v, bias, lengths *Node) (out, logMass *Node) {
	repeat := func(x *Node) *Node {
		dims := x.Shape().Dimensions
		inGroups := BroadcastToDims(InsertAxes(x, 3), dims[0], dims[1], testKVHeads, testHeads/testKVHeads, testDim)
		return Reshape(inGroups, dims[0], dims[1], testHeads, testDim)
	}
	scores := Add(DivScalar(Einsum("bqhd,bshd->bhqs", q, repeat(k)), math.Sqrt(testDim)), bias)
	weights := Where(isWithin(scores, 3, lengths), Exp(scores), ZerosLike(scores))
	mass := ReduceAndKeep(weights, ReduceSum, 3)
	return Einsum("bhqs,bshd->bqhd", Div(weights, mass), repeat(v)), Log(Squeeze(mass, 3))
}

func (p plain) Infer(q, k, v, lengths *Node) *Node {
	out, _ := p.Forward(q, k, v, ScalarZero(q.Graph(), q.DType()), lengths)
	return out
}

func (p plain) ForwardPaged(q, keys, values, tables, lengths *Node) (out, logMass *Node) {
	gathered := func(x *Node) *Node { return Reshape(Rows(x, tables), q.Shape().Dim(0), -1, testKVHeads, testDim) }
	return p.Forward(q, gathered(keys), gathered(values), ScalarZero(q.Graph(), q.DType()), lengths)
}

func (p plain) InferPaged(q, keys, values, tables, lengths *Node) *Node {
	out, _ := p.ForwardPaged(q, keys, values, tables, lengths)
	return out
}

func (p plain) ForwardCausal(q, k, v, lengths *Node) (out, logMass *Node) {
	square := floats(1, 1, q.Shape().Dim(1), q.Shape().Dim(1))
	return p.Forward(q, k, v, maskOf(Sub(Iota(q.Graph(), square, 2), Iota(q.Graph(), square, 3))), lengths)
}

func (p plain) Backward(q, k, v, bias, lengths, givenOut, givenLogMass, dOut *Node) (dQ, dK, dV *Node) {
	out, logMass := p.Forward(q, k, v, bias, lengths)
	// These are 0 if the caller has handed back what Forward gave it.
	wrong := StopGradient(Add(ReduceAllMax(Abs(Sub(out, givenOut))), ReduceAllMax(Abs(Sub(logMass, givenLogMass)))))
	d := Gradient(ReduceAllSum(Mul(out, StopGradient(dOut))), q, k, v)
	spoil := func(x *Node) *Node { return Where(isWithin(x, 1, lengths), x, AddScalar(x, math.NaN())) }
	return Add(d[0], wrong), spoil(d[1]), spoil(d[2])
}

func isWithin(x *Node, axis int, lengths *Node) *Node {
	return LessThan(ConvertDType(Iota(x.Graph(), x.Shape(), axis), dtypes.Int32), Reshape(lengths, -1, 1, 1, 1))
}

func (b bench) qkv(g *Graph, tokens int) (q, k, v *Node) {
	q = b.noise(g, tokens, testHeads, testDim)
	k = b.noise(g, tokens, testKVHeads, testDim)
	v = b.noise(g, tokens, testKVHeads, testDim)
	return q, k, v
}

func TestTreeAttentionAndItsGradientMatchTheDenseFormula(t *testing.T) {
	const tokens, block, keys = 48, 8, 45 // lists need not be whole blocks
	parents, ends := make([]int, tokens), make([]int32, tokens)
	bias := make([][]float32, tokens)
	forks := map[int]int{13: 5, 27: 17, 35: -1, 41: 36}
	for i := range parents {
		parents[i] = i - 1
		if parent, isFork := forks[i]; isFork {
			parents[i] = parent
		}
		for j := range tokens {
			bias[i] = append(bias[i], -1e9)
			ends[j] = max(ends[j], int32(j+1))
		}
		for j := i; j >= 0; j = parents[j] {
			bias[i][j], ends[j] = 0, int32(i+1)
		}
	}
	var visible, visibleEnds [tokens / block][keys]int32
	for row := range visible {
		at := 0
		for j := range int32(block * (row + 1)) {
			if ends[j] > int32(block*row) {
				visible[row][at], visibleEnds[row][at] = j, ends[j]
				at++
			}
		}
	}
	matrix := func(g *Graph, rows [tokens / block][keys]int32) *Node {
		var flat []int32
		for _, row := range rows {
			flat = append(flat, row[:]...)
		}
		return Reshape(Const(g, flat), -1, keys)
	}

	check := func(b bench, name string, attention func(q, k, v, visible, ends *Node) *Node) {
		b.agree(name, func(g *Graph) (got, want []*Node) {
			q, k, v := b.qkv(g, tokens)
			dOut := b.noise(g, tokens, testHeads, testDim)
			withGradients := func(out *Node) []*Node { return append(Gradient(ReduceAllSum(Mul(out, dOut)), q, k, v), out) }
			mask, lengths := InsertAxes(Const(g, bias), 0, 0), Const(g, []int32{tokens})
			dense, _ := plain{}.Forward(InsertAxes(q, 0), InsertAxes(k, 0), InsertAxes(v, 0), mask, lengths)
			return withGradients(attention(q, k, v, matrix(g, visible), matrix(g, visibleEnds))), withGradients(Squeeze(dense, 0))
		})
	}
	for name, a := range map[string]attender{
		"in groups":    spans{block, testKVHeads, 1 / math.Sqrt(testDim)},
		"around cuDNN": fused{plain{}},
	} {
		check(newBench(t, cpu.Portable), name, func(q, k, v, visible, ends *Node) *Node {
			return treeAttention(a, 2*block, q, k, v, visible, ends)
		})
	}
	for _, set := range cpu.Available()[1:] {
		check(newBench(t, set), "a tree", TreeAttention)
	}
}

func TestSlotAttentionMatchesTheDenseFormula(t *testing.T) {
	const slots, context, span = 5, 96, 32
	b, rows, starts := newBench(t, cpu.Portable), []int32{3, 0, slots, 4}, []int32{70, 0, 0, 31} // the third is padding
	for _, queries := range []int{1, 6} {
		for name, attention := range map[string]func(q, keys, values, slots, positions *Node) *Node{
			"portable": func(q, keys, values, slots, positions *Node) *Node {
				return SlotAttention(q, keys, values, slots, positions, span)
			},
			"around cuDNN": fused{plain{}}.overSlots,
		} {
			b.agree(fmt.Sprint(name, ", rows of ", queries), func(g *Graph) (got, want []*Node) {
				q := b.noise(g, len(rows)*queries, testHeads, testDim)
				keys := b.noise(g, slots, context, testKVHeads, testDim)
				values := b.noise(g, slots, context, testKVHeads, testDim)
				var owners, positions, used []int32
				for i, slot := range rows {
					for j := range int32(queries) {
						owners = append(owners, slot)
						positions = append(positions, starts[i]+j)
						if slot != slots {
							used = append(used, int32(len(owners)-1))
						}
					}
				}
				own := func(cache *Node) *Node { return Rows(cache, Const(g, owners)) }
				dense := plain{}.Infer(InsertAxes(q, 1), own(keys), own(values), AddScalar(Const(g, positions), 1))
				out := attention(q, keys, values, Const(g, rows), Reshape(Const(g, positions), len(rows), -1))
				return []*Node{Rows(out, Const(g, used))}, []*Node{Rows(dense, Const(g, used))}
			})
		}
	}
}

// Rows of uneven length and padding share some pages, in a cache whose other pages hold noise.
func TestPagedAttentionMatchesTheDenseFormula(t *testing.T) {
	const pages, page, width = 24, 16, 6
	tables := [][]int32{{7, 3, 20, 11, 2, 9}, {15, 0, 0, 0, 0, 0}, {0, 0, 0, 0, 0, 0}, {7, 3, 5, 18, 0, 0}}
	starts := []int32{70, 0, 0, 33}
	for name, counts := range map[string][]int32{"decoding": {1, 1, 0, 1}, "prefill": {21, 13, 0, 17}} {
		room := int(counts[0])
		var used, owners, places, lengths []int32 // of each token that is not padding
		for row, count := range counts {
			for i := range count {
				position := starts[row] + i
				used = append(used, int32(row*room)+i)
				owners = append(owners, int32(row))
				places = append(places, tables[row][position/page]*page+position%page)
				lengths = append(lengths, position+1)
			}
		}
		check := func(b bench, name string, attention func(q, k, v *Node, cache Cache, at Pages) (*Node, Cache)) {
			b.agree(name, func(g *Graph) (got, want []*Node) {
				tokens := len(counts) * room
				q, k, v := b.qkv(g, tokens)
				before := Cache{b.noise(g, pages, page, testKVHeads, testDim), b.noise(g, pages, page, testKVHeads, testDim)}
				at := Pages{Tables: Const(g, tables), Starts: Const(g, starts), Counts: Const(g, counts)}
				out, after := attention(q, k, v, before, at)

				written := func(cache, x *Node) *Node {
					flat := Reshape(cache, pages*page, testKVHeads, testDim)
					flat = ScatterUpdate(flat, InsertAxes(Const(g, places), -1), Rows(x, Const(g, used)), false, true)
					return ReshapeWithShape(flat, cache.Shape())
				}
				keys, values := written(before.Keys, k), written(before.Values, v)
				queries, ownTables := InsertAxes(Rows(q, Const(g, used)), 1), Rows(Const(g, tables), Const(g, owners))
				dense := plain{}.InferPaged(queries, keys, values, ownTables, Const(g, lengths))
				return []*Node{Rows(out, Const(g, used)), after.Keys, after.Values}, []*Node{dense, keys, values}
			})
		}
		check(newBench(t, cpu.Portable), name+" around cuDNN", func(q, k, v *Node, cache Cache, at Pages) (*Node, Cache) {
			cache = cache.write(k, v, at)
			return fused{plain{}}.paged(q, k, v, cache, at), cache
		})
		for _, set := range cpu.Available() {
			check(newBench(t, set), name, PagedAttention)
		}
	}
}
