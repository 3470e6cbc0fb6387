package ops

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// This file has what an encoder needs. None of it has a gradient.

// Texts says how some tokens are divided into texts. Under the tuned kernels those lie end to end, and a length may be 0.
// Otherwise each has an equal share of the tokens, and a length is at least 1.
type Texts struct {
	Lengths  *Node // [texts]
	IsCausal bool
}

// TextAttention lets each token see only its own text. q is [tokens, heads, dim], and k and v are [tokens, KV heads, dim].
func TextAttention(q, k, v *Node, texts Texts) *Node {
	checkHeads(q, k, v)
	if isTuned(q) {
		return tunedTextAttention(Widen(q), Widen(k), Widen(v), texts)
	}
	inRows := func(x *Node) *Node {
		return Reshape(x, texts.Lengths.Shape().Dim(0), -1, x.Shape().Dim(1), x.Shape().Dim(2))
	}
	attend := texts.portableAttention
	if device.KernelsOf(q.Graph()).CuDNN {
		attend = texts.fusedAttention
	}
	return ReshapeWithShape(attend(inRows(q), inRows(k), inRows(v)), q.Shape())
}

func (t Texts) fusedAttention(q, k, v *Node) *Node {
	var cuDNN device.CuDNN
	if !t.IsCausal {
		return cuDNN.Infer(q, k, v, t.Lengths)
	}
	out, _ := cuDNN.ForwardCausal(q, k, v, t.Lengths)
	return out
}

// TextSpan is the most keys that portable attention within texts takes at once.
const TextSpan = 128

func (t Texts) portableAttention(q, k, v *Node) *Node {
	g, rows, room := q.Graph(), q.Shape().Dim(0), q.Shape().Dim(1)
	read := func(start *Node, count int) (keys, values, mask *Node) {
		pairs := shapes.Make(dtypes.Int32, rows, room, count)
		key, lastSeen := Add(Iota(g, pairs, 2), start), BroadcastToShape(Reshape(AddScalar(t.Lengths, -1), rows, 1, 1), pairs)
		if t.IsCausal {
			lastSeen = Min(lastSeen, Iota(g, pairs, 1))
		}
		return window(k, 1, start, count), window(v, 1, start, count), maskOf(Widen(Sub(lastSeen, key)))
	}
	out, _ := newSpans(GroupSize(room, TextSpan), k).forward(q, view{keys: room, lengths: t.Lengths, read: read})
	return out
}

func tunedTextAttention(q, k, v *Node, texts Texts) *Node {
	isCausal := 0.0
	if texts.IsCausal {
		isCausal = 1
	}
	return device.Tuned{
		Name: "text_attention", Inputs: []*Node{q, k, v, texts.Lengths}, Numbers: []float64{isCausal}, Results: []shapes.Shape{q.Shape()},
	}.Build()[0]
}

// A LayerNorm centres each row, scales it to unit variance and then by Weight, and adds Bias.
type LayerNorm struct {
	Weight, Bias *Node
	Epsilon      float64
}

// OfSum normalises x + change + offset in float32. The first two are [tokens, width], and the last is [width].
func (n LayerNorm) OfSum(x, change, offset *Node) *Node {
	x, change = Widen(x), Widen(change)
	if isTuned(x) {
		checkRowVectors("a layer norm", x, offset, n.Weight, n.Bias)
		if !change.Shape().Equal(x.Shape()) {
			panic(misfit("a layer norm", x, change))
		}
		return device.Tuned{
			Name: "sum_and_norm", Inputs: []*Node{x, change, offset, n.Weight, n.Bias}, Numbers: []float64{n.Epsilon},
			Results: []shapes.Shape{x.Shape()},
		}.Build()[0]
	}
	sum := Add(Add(x, change), asRow(offset))
	centred := Sub(sum, ReduceAndKeep(sum, ReduceMean, -1))
	return Add(RMSNorm(centred, n.Weight, n.Epsilon), asRow(n.Bias))
}

// GELU returns the exact form, not that with tanh, of x + bias in float32.
func GELU(x, bias *Node) *Node {
	x = Widen(x)
	if isTuned(x) {
		checkRowVectors("GELU", x, bias)
		call := device.Tuned{Name: "gelu", Inputs: []*Node{x, bias}, Results: []shapes.Shape{x.Shape()}, InPlace: map[int]int{0: 0}}
		return call.Build()[0]
	}
	x = Add(x, asRow(bias))
	return Mul(MulScalar(x, 0.5), AddScalar(Erf(MulScalar(x, 1/math.Sqrt2)), 1))
}

func asRow(vector *Node) *Node { return InsertAxes(Widen(vector), 0) }

func checkRowVectors(what string, x *Node, vectors ...*Node) {
	for _, vector := range vectors {
		if x.Rank() != 2 || vector.Rank() != 1 || vector.Shape().Size() != x.Shape().Dim(1) {
			panic(misfit(what, x, vector))
		}
	}
}
