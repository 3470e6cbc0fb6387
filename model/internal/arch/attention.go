package arch

import (
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/checkpoint"
)

// attention is the layer of Llama, Qwen2 and Qwen3: rotary grouped-query attention and then a gated MLP, each after an RMS norm.
// Qwen3.5 gates the attention's result, and rotates only part of each head.
type attention struct{ c checkpoint.Config }

func (attention) Name() string { return "attention" }

func (a attention) Tensors() []checkpoint.Spec {
	c := a.c
	var headNorms []checkpoint.Spec
	if c.QKNorm {
		headNorms = slices.Concat(NormWeight(c, "self_attn.q_norm.weight", c.HeadDim), NormWeight(c, "self_attn.k_norm.weight", c.HeadDim))
	}
	return slices.Concat(
		NormWeight(c, "input_layernorm.weight", c.Width),
		projection("self_attn.q_proj", c.Heads*c.HeadDim+a.gateWidth(), c.Width, c.QKVBias),
		projection("self_attn.k_proj", c.KVHeads*c.HeadDim, c.Width, c.QKVBias),
		projection("self_attn.v_proj", c.KVHeads*c.HeadDim, c.Width, c.QKVBias),
		projection("self_attn.o_proj", c.Width, c.Heads*c.HeadDim, c.OutputBias),
		headNorms,
		mlpTensors(c),
	)
}

func (a attention) gateWidth() int {
	if a.c.GatedAttention {
		return a.c.Heads * a.c.HeadDim
	}
	return 0
}

// State is a token's keys, and its values.
func (a attention) State() State {
	return State{ByToken: slices.Repeat([][]int{{a.c.KVHeads, a.c.HeadDim}}, 2)}
}

func (a attention) OverTree(t Tensors, x *Node, tree Tree) *Node {
	return a.forward(t, x, tree.Rotations, tree.attend)
}

func (a attention) OverPages(t Tensors, x *Node, state []*Node, rows Rows) (y *Node, newState []*Node) {
	cache := ops.Cache{Keys: state[0], Values: state[1]}
	y = a.forward(t, x, rows.Rotations, func(q, k, v *Node) (mixed *Node) {
		mixed, cache = ops.PagedAttention(q, k, v, cache, rows.Pages)
		return mixed
	})
	return y, []*Node{cache.Keys, cache.Values}
}

// forward takes what differs between sampling and training as attend, which mixes values for queries [tokens, heads, dim].
// The residual stream, norms and rotations are float32; the products have the weights' type.
func (a attention) forward(t Tensors, x, rotations *Node, attend func(q, k, v *Node) *Node) *Node {
	c, tokens := a.c, x.Shape().Dim(0)
	h := t.norm(c, "input_layernorm", x)
	q := Reshape(t.keptLinear("self_attn.q_proj", h), tokens, c.Heads, -1)
	k := Reshape(t.keptLinear("self_attn.k_proj", h), tokens, c.KVHeads, c.HeadDim)
	v := Reshape(t.keptLinear("self_attn.v_proj", h), tokens, c.KVHeads, c.HeadDim)
	var gate *Node
	if c.GatedAttention { // each head has its query, and then its gate
		halves := Split(q, 2, 2)
		q, gate = halves[0], halves[1]
	}
	if c.QKNorm {
		q, k = t.norm(c, "self_attn.q_norm", q), t.norm(c, "self_attn.k_norm", k)
	}
	mixed := attend(ConvertDType(ops.Rotate(q, rotations), v.DType()), ConvertDType(ops.Rotate(k, rotations), v.DType()), v)
	if gate != nil {
		mixed = Mul(ops.Widen(mixed), Sigmoid(ops.Widen(gate)))
	}
	return addMLP(c, t, Add(x, ops.Widen(t.keptLinear("self_attn.o_proj", Reshape(mixed, tokens, -1)))))
}

func (a attention) widths() (width, mlp, queries, keys int64) {
	c := a.c
	return int64(c.Width), int64(c.MLPWidth), int64(c.Heads * c.HeadDim), int64(c.KVHeads * c.HeadDim)
}

// portableScores allows for three arrays of the scores that portable attention holds at once.
func (a attention) portableScores(span int64) int64 {
	return 3 * 4 * ops.GPUQueries * int64(a.c.Heads) * span
}

// cuDNNBytes is what the backward pass gathers for cuDNN, and cuDNN's own workspace, in the form of attention that needs more.
func (a attention) cuDNNBytes(p Precision, size TreeSize) int64 {
	_, _, queries, keys := a.widths()
	heads, dim, number := int64(a.c.Heads), int64(a.c.HeadDim), p.activationBytes()

	atOnce := ops.FusedQueries(int(size.Block), int(size.Keys*keys)) / int(size.Block)
	blocks := int64(ops.GroupSize(int(size.Tokens/size.Block), atOnce))
	bias, gathered := blocks*size.Block*size.Keys*number, blocks*size.Keys*16*keys
	byBlocks := bias + gathered + device.BackwardWorkspace(blocks, size.Block, size.Keys, heads, dim, p.IsDeterministic)

	// The queries, the output and the gradients of both; the keys, the values and theirs.
	inRows := size.Places * number * 4 * (queries + keys)
	return max(byBlocks, inRows+device.BackwardWorkspace(1, size.Places, size.Places, heads, dim, false))
}

func (a attention) TreeBytes(p Precision, size TreeSize) TreeBytes {
	width, mlp, queries, keys := a.widths()
	number := p.activationBytes()
	attending := 6 * size.Tokens * queries
	switch {
	case p.CuDNN:
		attending += a.cuDNNBytes(p, size)
	case p.IsTuned():
		attending += 4 * 2 * size.Tokens * keys * int64(ops.GradientParts(a.c.KVHeads))
	default:
		attending += a.portableScores(size.Block)
	}
	return TreeBytes{
		Kept:            size.Tokens * (number*(2*queries+int64(a.gateWidth())+2*keys+width+2*mlp) + 4*int64(a.c.Heads)),
		ForwardScratch:  size.Tokens * number * (mlp + width),
		BackwardScratch: max(size.Tokens*number*(3*mlp+4*width), attending),
	}
}

func (a attention) PagesBytes(p Precision, size PagesSize) (scratch int64) {
	scratch = mlpPagesBytes(a.c, p, size.Tokens)
	if p.CuDNN || p.IsTuned() {
		return scratch // attention reads the pages where they lie
	}
	return max(scratch, a.portableScores(ops.GPUSpan))
}

// Work's bytes are those of XLA's cost model for an H100.
func (a attention) Work(p Precision) Work {
	width, mlp, queries, keys := a.widths()
	work := Work{TokenBytes: float64(3*mlp*p.activationBytes() + 36*width), PairFLOPs: float64(4 * queries)}
	if p.CuDNN {
		work.PlaceBytes = float64(2 * p.activationBytes() * (queries + keys))
	}
	return work
}
