package arch

import (
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/checkpoint"
)

// BERT is an encoder. Its layer is no Kind, since it is neither sampled nor trained: attention in both directions and then
// an MLP, each added to its input before a layer norm.
type BERT struct{ checkpoint.EncoderConfig }

func (b BERT) normTensors(name string) []checkpoint.Spec {
	return slices.Concat(vector(name+".weight", b.Width, 1), vector(name+".bias", b.Width, 0))
}

func (b BERT) norm(t Tensors, name string) ops.LayerNorm {
	return ops.LayerNorm{Weight: t.ByName[name+".weight"], Bias: t.ByName[name+".bias"], Epsilon: b.NormEpsilon}
}

// EmbeddingTensors lists what Embed reads.
func (b BERT) EmbeddingTensors() []checkpoint.Spec {
	return append([]checkpoint.Spec{
		{Name: "word_embeddings.weight", Dims: []int{b.Vocabulary, b.Width}},
		{Name: "position_embeddings.weight", Dims: []int{b.MaxPositions, b.Width}},
		{Name: "token_type_embeddings.weight", Dims: []int{b.Segments, b.Width}},
	}, b.normTensors("LayerNorm")...)
}

// Embed starts the residual stream.
func (b BERT) Embed(t Tensors, tokens, positions, segments *Node) *Node {
	rows := func(name string, indices *Node) *Node {
		return ops.Widen(ops.Rows(t.ByName[name+"_embeddings.weight"], indices))
	}
	norm := b.norm(t, "LayerNorm")
	return norm.OfSum(Add(rows("word", tokens), rows("token_type", segments)), rows("position", positions), ZerosLike(norm.Bias))
}

// LayerTensors lists what Layer reads.
func (b BERT) LayerTensors() []checkpoint.Spec {
	return slices.Concat(
		projection("attention.self.query", b.Width, b.Width, true),
		projection("attention.self.key", b.Width, b.Width, true),
		projection("attention.self.value", b.Width, b.Width, true),
		projection("attention.output.dense", b.Width, b.Width, true),
		b.normTensors("attention.output.LayerNorm"),
		projection("intermediate.dense", b.MLPWidth, b.Width, true),
		projection("output.dense", b.Width, b.MLPWidth, true),
		b.normTensors("output.LayerNorm"),
	)
}

// Layer maps the residual stream, [tokens, width] in float32, to itself.
func (b BERT) Layer(t Tensors, x *Node, texts ops.Texts) *Node {
	heads := func(name string) *Node { return Reshape(t.Linear("attention.self."+name, x), -1, b.Heads, b.HeadDim) }
	mixed := ops.TextAttention(heads("query"), heads("key"), heads("value"), texts)
	x = b.addAndNorm(t, "attention.output", x, Reshape(mixed, -1, b.Width))
	hidden := ops.GELU(ops.Linear(x, t.ByName["intermediate.dense.weight"]), t.ByName["intermediate.dense.bias"])
	return b.addAndNorm(t, "output", x, hidden)
}

func (b BERT) addAndNorm(t Tensors, name string, x, input *Node) *Node {
	return b.norm(t, name+".LayerNorm").OfSum(x, ops.Linear(input, t.ByName[name+".dense.weight"]), t.ByName[name+".dense.bias"])
}

// ScoreTensors lists what Score reads.
func (b BERT) ScoreTensors() []checkpoint.Spec {
	specs := slices.Concat(projection("pooler.dense", b.Width, b.Width, true), projection("classifier", 1, b.Width, true))
	for i := range specs {
		specs[i].IsPrecise = true // in bfloat16, scores near 8 would tie within 0.06
	}
	return specs
}

// Score is a reranker's head, on each text's first token: [texts, width] gives [texts, 1].
func (b BERT) Score(t Tensors, first *Node) *Node {
	return t.Linear("classifier", Tanh(t.Linear("pooler.dense", first)))
}
