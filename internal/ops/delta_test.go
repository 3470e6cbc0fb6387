package ops

import (
	"math"
	"testing"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device/cpu"
)

// delta draws inputs whose keys have about this cosine with each other.
func (b bench) delta(g *Graph, tokens int, cosine float64) Delta {
	unit := func(x *Node) *Node { return Div(x, Sqrt(ReduceAndKeep(Square(x), ReduceSum, -1))) }
	common := MulScalar(unit(b.noise(g, 1, 2, 19)), math.Sqrt(cosine))
	return Delta{
		Q: b.noise(g, tokens, 2, 19), K: unit(Add(common, MulScalar(unit(b.noise(g, tokens, 2, 19)), math.Sqrt(1-cosine)))),
		V:         b.noise(g, tokens, 4, 147),
		LogDecays: MulScalar(Square(b.noise(g, tokens, 4)), -0.01), Strengths: Sigmoid(AddScalar(b.noise(g, tokens, 4), 2)),
	}
}

// chain makes one path of some tokens, in chunks of 64, and has room for a chunk more.
func chain(g *Graph, tokens int) Chunks {
	count := (tokens + 63) / 64
	places, parents := make([]int32, 64*(count+1)), make([]int32, count+1)
	for i := range places {
		places[i], parents[i/64] = int32(i), int32(i/64-1)
		if i >= tokens {
			places[i] = -1
		}
	}
	return Chunks{Reshape(Const(g, places), -1, 64), Const(g, parents), Const(g, places[:tokens]), Const(g, []int32{int32(count)})}
}

// The tuned kernels go a token at a time, and the portable form inverts a matrix for each chunk. Similar keys break a careless inverse.
func TestTheChunkedDeltaRuleMatchesTheTokenByTokenOne(t *testing.T) {
	build := func(set cpu.Set) (bench, [][]float32) {
		b := newBench(t, set)
		return b, b.compute("the delta rule", func(g *Graph) []*Node {
			d := b.delta(g, 150, 0.9)
			return b.withGradients(TreeDelta(d, chain(g, 150)), d.nodes()...)
		})
	}
	_, want := build(cpu.Portable)
	for _, set := range cpu.Available()[1:] {
		b, got := build(set)
		b.compare("the delta rule", got, want, 5e-5)
	}
}

func TestAFewHeadsAtATimeGiveTheSameGradients(t *testing.T) {
	for _, set := range []cpu.Set{cpu.Portable, cpu.Fastest()} {
		var results [][][]float32
		for _, most := range []int{1, 2} {
			b := newBench(t, set)
			results = append(results, b.compute("heads", func(g *Graph) []*Node {
				d := b.delta(g, 70, 0)
				inputs := []*Node{d.Q, d.K, Reshape(d.V, 70, 2, -1), Reshape(d.LogDecays, 70, 2, 2), Reshape(d.Strengths, 70, 2, 2)}
				return b.withGradients(FewHeadsAtATime(most, inputs, inputs[2], func(x []*Node) *Node {
					group := Delta{x[0], x[1], Reshape(x[2], 70, -1, 147), Reshape(x[3], 70, -1), Reshape(x[4], 70, -1)}
					return ReshapeWithShape(TreeDelta(group, chain(g, 70)), x[2].Shape())
				}), inputs...)
			}))
		}
		newBench(t, set).compare("heads", results[0], results[1], 1e-5)
	}
}
