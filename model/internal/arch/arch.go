// Package arch defines the kinds of layer. One file says all about one kind, and loading, sampling, training and
// the memory plan ask it. They know of a layer only what Kind tells them.
package arch

import (
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/checkpoint"
)

// A Kind is a kind of layer, with its sizes. It maps the residual stream, [tokens, width] in float32, to itself.
type Kind interface {
	// Name tells the kinds of one model apart. Layers of the same name share their compiled programs.
	Name() string
	// Tensors lists the layer's weights, by their names within the layer. Those that are precise come first.
	Tensors() []checkpoint.Spec
	// State lists the arrays that the layer keeps while sampling.
	State() State

	// OverTree is the forward pass for scoring and training. GoMLX derives the backward pass from it,
	// and recomputes all that it does not mark with device.Keep.
	OverTree(t Tensors, x *Node, tree Tree) *Node
	// OverPages is the forward pass for sampling. It reads and extends the arrays of its State, in that order.
	OverPages(t Tensors, x *Node, state []*Node, rows Rows) (y *Node, newState []*Node)

	// TreeBytes and PagesBytes give the memory of those passes.
	TreeBytes(p Precision, size TreeSize) TreeBytes
	PagesBytes(p Precision, size PagesSize) (scratch int64)
	// Work gives what their time depends on, beside the products with the layer's matrices.
	Work(p Precision) Work
}

// Layers returns the kind of each of a model's layers.
func Layers(c checkpoint.Config) []Kind {
	kinds := slices.Repeat([]Kind{attention{c}}, c.Layers)
	for i, isRecurrent := range c.IsRecurrent {
		if isRecurrent {
			kinds[i] = newDeltaNet(c)
		}
	}
	return kinds
}

// A State gives the dimensions of one entry of each of a layer's arrays.
type State struct {
	ByToken    [][]int // the arrays are [pages, page, entry...], in the weights' type
	BySequence [][]int // the arrays are [slots, entry...], in float32
}

// TokenSize counts the numbers that are kept for each cached token.
func (s State) TokenSize() int64 { return sizeOf(s.ByToken) }

// SequenceSize counts those that are kept for each sequence.
func (s State) SequenceSize() int64 { return sizeOf(s.BySequence) }

func sizeOf(entries [][]int) (size int64) {
	for _, dims := range entries {
		size += int64(checkpoint.Spec{Dims: dims}.Size())
	}
	return size
}

// ChunkSize is how many tokens of a path a recurrent layer takes together in training.
const ChunkSize = 64

// A Tree says how the tokens of a micro-batch follow one another.
type Tree struct {
	Rotations     *Node      // each token's row of the rotary table
	Visible, Ends *Node      // as kernels.TreeAttention takes them
	Paths         *ops.Paths // in their place, where the trees are shallow and cuDNN is in use
	Texts         *ops.Texts // in their place, for an encoder, whose texts share nothing

	// These are there if a layer is recurrent.
	Parents *Node
	Chunks  ops.Chunks
}

func (t Tree) attend(q, k, v *Node) *Node {
	if t.Texts != nil {
		return ops.TextAttention(q, k, v, *t.Texts)
	}
	if t.Paths != nil {
		return ops.PathAttention(q, k, v, *t.Paths)
	}
	return ops.TreeAttention(q, k, v, t.Visible, t.Ends)
}

// Rows says where the tokens that are being sampled or prefilled lie in the cache.
type Rows struct {
	Rotations *Node
	ops.Pages
	Slots *Node // [rows]: the entry of each row's sequence, in the arrays that have one for each
}

// Precision is what decides a layer's memory beside its sizes.
type Precision struct {
	device.Kernels
	WeightBytes int64 // of one number, which is also that of the state
	HasAdapter  bool
	// IsDeterministic says that XLA was told to be.
	IsDeterministic bool
}

// activationBytes is the size of one number of a product's result.
func (p Precision) activationBytes() int64 {
	if p.IsTuned() {
		return 4
	}
	return p.WeightBytes
}

// A TreeSize is that of the largest micro-batch.
type TreeSize struct {
	Tokens int64
	Block  int64 // tokens that share a list of keys
	Keys   int64 // in such a list
	Places int64 // in the largest grid of paths, if there is any
	Chunks int64
}

// A PagesSize is that of the largest calls in sampling.
type PagesSize struct {
	Tokens int64 // of a prefill
	Rows   int64 // that are decoded
}

// TreeBytes is the memory of one layer in training. The formulas for scratch follow what XLA does for an H100,
// and make cuda-compile holds them to it.
type TreeBytes struct {
	Kept                            int64 // from the forward pass for the backward pass
	ForwardScratch, BackwardScratch int64
}

// Work is for one forward pass of a layer.
type Work struct {
	TokenBytes     float64 // that element-wise work reads and writes for each token
	PairFLOPs      float64 // for each pair of a query and a key
	PlaceBytes     float64 // moved for each place in a list of keys or a grid
	RecurrentFLOPs float64 // for each token, in float32
}
