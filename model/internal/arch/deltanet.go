package arch

import (
	"math"
	"math/rand/v2"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/checkpoint"
)

// deltaNet is Qwen3.5's recurrent layer: a Gated DeltaNet and then a gated MLP, each after an RMS norm.
type deltaNet struct {
	c checkpoint.Config
	checkpoint.DeltaNet
	mostAtOnce int // numbers in an array of the tokens' values, beyond which training takes a few heads at a time
}

func newDeltaNet(c checkpoint.Config) deltaNet { return deltaNet{c, c.DeltaNet, 1 << 26} }

func (deltaNet) Name() string { return "recurrent" }

func (n deltaNet) keys() int     { return n.KeyHeads * n.KeyDim }
func (n deltaNet) values() int   { return n.ValueHeads * n.ValueDim }
func (n deltaNet) channels() int { return 2*n.keys() + n.values() }

func (n deltaNet) Tensors() []checkpoint.Spec {
	c := n.c
	logRate := func(random *rand.Rand) float64 { return math.Log(16 * (1 - random.Float64())) }
	return slices.Concat(
		[]checkpoint.Spec{
			{Name: "linear_attn.A_log", Dims: []int{n.ValueHeads}, IsPrecise: true, Draw: logRate},
			{Name: "linear_attn.dt_bias", Dims: []int{n.ValueHeads}, IsPrecise: true, Draw: always(1)},
			{Name: "linear_attn.norm.weight", Dims: []int{n.ValueDim}, IsPrecise: true, Draw: always(1)},
			{Name: "linear_attn.conv1d.weight", Dims: []int{n.channels(), 1, n.Taps}},
			// A server may drop an adapter on these two without a word.
			{Name: "linear_attn.in_proj_a.weight", Dims: []int{n.ValueHeads, c.Width}, IsNotAdapted: true},
			{Name: "linear_attn.in_proj_b.weight", Dims: []int{n.ValueHeads, c.Width}, IsNotAdapted: true},
		},
		NormWeight(c, "input_layernorm.weight", c.Width),
		projection("linear_attn.in_proj_qkv", n.channels(), c.Width, false),
		projection("linear_attn.in_proj_z", n.values(), c.Width, false),
		projection("linear_attn.out_proj", c.Width, n.values(), false),
		mlpTensors(c),
	)
}

// State is each head's matrix, and the convolution's last inputs.
func (n deltaNet) State() State {
	return State{BySequence: [][]int{{n.ValueHeads, n.KeyDim, n.ValueDim}, {n.Taps - 1, n.channels()}}}
}

func (n deltaNet) OverTree(t Tensors, x *Node, tree Tree) *Node {
	convolve := func(x, weights *Node) *Node { return ops.TreeConvolution(x, weights, tree.Parents) }
	recur := func(d ops.Delta) *Node { return ops.TreeDelta(d, tree.Chunks) }
	return n.forward(t, x, n.headsAtOnce(x.Shape().Dim(0)), convolve, recur)
}

// headsAtOnce counts key heads.
func (n deltaNet) headsAtOnce(tokens int) int {
	return ops.GroupSize(n.KeyHeads, n.mostAtOnce/(tokens*n.values()/n.KeyHeads))
}

func (n deltaNet) OverPages(t Tensors, x *Node, state []*Node, rows Rows) (y *Node, newState []*Node) {
	at, matrices, windows := ops.Slots{Numbers: rows.Slots, Starts: rows.Starts, Counts: rows.Counts}, state[0], state[1]
	convolve := func(x, weights *Node) (y *Node) {
		y, windows = ops.SlotConvolution(x, weights, windows, at)
		return y
	}
	recur := func(d ops.Delta) (out *Node) {
		out, matrices = ops.SlotDelta(d, matrices, at)
		return out
	}
	y = n.forward(t, x, n.KeyHeads, convolve, recur)
	return y, []*Node{matrices, windows}
}

// forward takes what differs between sampling and training as convolve and recur. All between the products is float32.
func (n deltaNet) forward(t Tensors, x *Node, headsAtOnce int, convolve func(x, weights *Node) *Node, recur func(ops.Delta) *Node) *Node {
	tokens := x.Shape().Dim(0)
	h := t.norm(n.c, "input_layernorm", x)
	taps := Transpose(Reshape(t.ByName["linear_attn.conv1d.weight"], -1, n.Taps), 0, 1)
	inputs := slices.Concat(n.byKeyHead(t.keptLinear("linear_attn.in_proj_qkv", h)), n.byKeyHead(ops.Widen(taps)))
	z := Reshape(t.keptLinear("linear_attn.in_proj_z", h), tokens, n.KeyHeads, -1)
	for _, gate := range n.gates(t, h) {
		inputs = append(inputs, Reshape(gate, tokens, n.KeyHeads, -1))
	}

	mixed := ops.FewHeadsAtATime(headsAtOnce, inputs, z, func(group []*Node) *Node {
		const weights, logDecays, strengths = 3, 6, 7
		heads := group[0].Shape().Dim(1)
		convolved := convolve(joinHeads(group[:weights]), joinHeads(group[weights:logDecays]))
		d := n.delta(convolved, heads)
		d.LogDecays, d.Strengths = Reshape(group[logDecays], tokens, -1), Reshape(group[strengths], tokens, -1)
		return Reshape(recur(d), tokens, heads, -1)
	})
	normed := ops.RMSNorm(Reshape(mixed, tokens, -1, n.ValueDim), t.ByName["linear_attn.norm.weight"], n.c.NormEpsilon)
	gated := ops.SwiGLU(Reshape(z, tokens, -1), Reshape(normed, tokens, -1))
	return addMLP(n.c, t, Add(x, ops.Widen(t.keptLinear("linear_attn.out_proj", gated))))
}

// gates returns the logarithms of the decays, and the strengths of the writes.
func (n deltaNet) gates(t Tensors, h *Node) []*Node {
	byHead := func(name string) *Node { return InsertAxes(t.ByName["linear_attn."+name], 0) }
	steps := Softplus(Add(ops.Widen(t.keptLinear("linear_attn.in_proj_a", h)), byHead("dt_bias")))
	return []*Node{Neg(Mul(Exp(byHead("A_log")), steps)), Sigmoid(ops.Widen(t.keptLinear("linear_attn.in_proj_b", h)))}
}

// byKeyHead parts channels into those of the queries, the keys and the values, each [rows, key heads, width].
func (n deltaNet) byKeyHead(x *Node) (parts []*Node) {
	for _, part := range thirds(x, n.keys()) {
		parts = append(parts, Reshape(part, x.Shape().Dim(0), n.KeyHeads, -1))
	}
	return parts
}

// joinHeads undoes byKeyHead, for any number of heads.
func joinHeads(parts []*Node) *Node {
	var flat []*Node
	for _, part := range parts {
		flat = append(flat, Reshape(part, part.Shape().Dim(0), -1))
	}
	return Concatenate(flat, 1)
}

func thirds(x *Node, keys int) []*Node {
	columns := func(span SliceAxisSpec) *Node { return Slice(x, AxisRange(), span) }
	return []*Node{columns(AxisRange(0, keys)), columns(AxisRange(keys, 2*keys)), columns(AxisRange(2 * keys))}
}

// delta gives the keys a length of 1, and the queries one of 1/√width.
func (n deltaNet) delta(convolved *Node, keyHeads int) ops.Delta {
	tokens, width := convolved.Shape().Dim(0), float64(n.KeyDim)
	// The model's epsilon here is fixed, and is added to a sum of squares, not to their mean.
	withLength := func(x *Node, length float64) *Node {
		scale := Const(x.Graph(), slices.Repeat([]float32{float32(length / math.Sqrt(width))}, n.KeyDim))
		return ops.RMSNorm(Reshape(x, tokens, keyHeads, -1), scale, 1e-6/width)
	}
	parts := thirds(convolved, keyHeads*n.KeyDim)
	return ops.Delta{Q: withLength(parts[0], 1/math.Sqrt(width)), K: withLength(parts[1], 1), V: Reshape(parts[2], tokens, -1, n.ValueDim)}
}

func (n deltaNet) TreeBytes(p Precision, size TreeSize) TreeBytes {
	width, mlp, channels, values := int64(n.c.Width), int64(n.c.MLPWidth), int64(n.channels()), int64(n.values())
	number := p.activationBytes()
	share := func(bytes int64) int64 { return bytes * int64(n.headsAtOnce(int(size.Tokens))) / int64(n.KeyHeads) }
	states := share(4 * size.Chunks * values * int64(n.KeyDim))
	inChunks := share(4 * size.Chunks * ChunkSize * values)
	forward, backward := 2*states+5*inChunks, 4*states+14*inChunks
	if p.IsTuned() {
		forward, backward = states+share(12*size.Tokens*channels), 2*states+share(24*size.Tokens*channels)
	}
	return TreeBytes{
		Kept:            size.Tokens * number * (channels + values + 2*int64(n.ValueHeads) + width + 2*mlp),
		ForwardScratch:  max(size.Tokens*number*(mlp+width), forward+4*size.Tokens*values),
		BackwardScratch: max(size.Tokens*(number*(3*mlp+4*width)+3*channels), backward+8*size.Tokens*values),
	}
}

func (n deltaNet) PagesBytes(p Precision, size PagesSize) (scratch int64) {
	state := 4 * int64(n.values()*n.KeyDim)
	scratch = max(mlpPagesBytes(n.c, p, size.Tokens), size.Tokens*4*int64(3*n.channels()))
	if p.IsTuned() {
		return scratch
	}
	return max(scratch+size.Tokens*4*int64(11*n.values()), size.Rows*state)
}

func (n deltaNet) Work(p Precision) Work {
	elementwise := 3*int64(n.c.MLPWidth)*p.activationBytes() + 36*int64(n.c.Width+n.channels())
	perHead := 6*n.KeyDim*n.ValueDim + 20*ChunkSize*ChunkSize + ChunkSize*(6*n.KeyDim+4*n.ValueDim)
	if p.IsTuned() {
		perHead = 7 * n.KeyDim * n.ValueDim
	}
	return Work{TokenBytes: float64(elementwise), RecurrentFLOPs: float64(n.ValueHeads * perHead)}
}
