// Package encoder turns whole texts into vectors, or pairs of them into scores. It keeps no cache.
package encoder

import (
	"context"
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
)

// Layout lays out an encoder's weights. Nothing is loaded yet.
func Layout(c checkpoint.EncoderConfig) *transformer.Weights {
	if !c.IsBERT() {
		return transformer.New(c.Config, c.Vocabulary)
	}
	bert := arch.BERT{EncoderConfig: c}
	w := &transformer.Weights{
		Config: c.Config, Tokens: c.Vocabulary,
		Embedding: &transformer.Part{Prefix: "embeddings.", Specs: bert.EmbeddingTensors()},
		Norm:      &transformer.Part{}, Head: &transformer.Part{},
	}
	for i := range c.Layers {
		w.Layers = append(w.Layers, &transformer.Part{Prefix: fmt.Sprintf("encoder.layer.%d.", i), Specs: bert.LayerTensors()})
	}
	if c.IsReranker {
		w.Head.Specs = bert.ScoreTensors()
	}
	return w
}

// Options say how an encoder is run.
type Options struct {
	Shapes
	Pooling string
	DType   dtypes.DType
	Kernels device.Kernels
}

// An Encoder is on one device. It is not safe for concurrent use.
type Encoder struct {
	Options
	bert     arch.BERT
	weights  *transformer.Weights
	programs *device.Programs
}

// Load puts an encoder on a device.
func Load(d *device.Device, c checkpoint.EncoderConfig, source transformer.Source, o Options) (_ *Encoder, err error) {
	team := device.Group{d}.Team(o.Kernels)
	e := &Encoder{Options: o, bert: arch.BERT{EncoderConfig: c}, weights: Layout(c), programs: team.Members[0]}
	defer func() {
		if err != nil {
			e.Free()
		}
	}()
	defer device.Catch(&err)
	if !c.IsBERT() {
		e.weights.LoadRotary(d, o.MaxTokens)
	}
	transformer.Copies{e.weights}.Load(team, (*transformer.Weights).Base, source, o.DType)
	return e, nil
}

// Free frees the weights.
func (e *Encoder) Free() { device.Free(e.weights.Buffers()...) }

// A Text is at least one token, and at most the limit.
type Text struct {
	Tokens []int32
	Second int // how many of them, at the end, are the second of a pair
}

// Run returns the sum of each text's pooled tokens or, for a reranker, its score.
func (e *Encoder) Run(ctx context.Context, texts []Text) [][]float32 {
	lengths := make([]int, len(texts))
	for i, text := range texts {
		lengths[i] = len(text.Tokens)
	}
	batches := e.batches(lengths)
	results, queued := make([][]float32, len(texts)), make([]*device.Buffer, len(batches))
	defer func() { device.Free(queued...) }()
	// A batch is collected once the next is queued, so that the device never waits for the host.
	for i := range len(batches) + 1 {
		device.Check(ctx.Err())
		if i < len(batches) {
			queued[i] = e.queue(e.layOut(batches[i], texts))
		}
		if i == 0 {
			continue
		}
		width := queued[i-1].Shape.Dim(1)
		numbers := device.Take[float32](queued[i-1])
		for row, text := range batches[i-1].texts {
			results[text] = slices.Clone(numbers[row*width:][:width])
		}
	}
	return results
}

// WarmUp compiles every program, unless texts are packed: a CPU compiles each in a moment, when it is first needed.
func (e *Encoder) WarmUp() {
	if e.IsPacked {
		return
	}
	e.programs.Rehearse(func() {
		for _, shape := range e.Grids() {
			device.Free(e.queue(e.layOut(batch{Shape: shape}, nil)))
		}
	})
}

// inputs are a batch's, by token but for the lengths.
type inputs struct {
	tokens, positions, segments, lengths []int32
	owners                               []int32 // the text into which a token is pooled, or one past the last
}

func (e *Encoder) layOut(b batch, texts []Text) inputs {
	byToken := func() []int32 { return make([]int32, b.Tokens) }
	in := inputs{byToken(), byToken(), byToken(), make([]int32, b.Texts), slices.Repeat([]int32{int32(b.Texts)}, b.Tokens)}
	if !e.IsPacked {
		in.lengths = slices.Repeat([]int32{1}, b.Texts)
	}
	start := 0
	for row, i := range b.texts {
		text, length := texts[i], len(texts[i].Tokens)
		in.lengths[row] = int32(length)
		copy(in.tokens[start:], text.Tokens)
		for position := range length {
			in.positions[start+position] = int32(position)
			if position >= length-text.Second {
				in.segments[start+position] = 1
			}
			if e.pools(position, length) {
				in.owners[start+position] = int32(row)
			}
		}
		start += max(length, b.Room)
	}
	return in
}

func (e *Encoder) pools(position, length int) bool {
	switch e.Pooling {
	case checkpoint.PoolFirst:
		return position == 0
	case checkpoint.PoolLast:
		return position == length-1
	}
	return true
}

func (e *Encoder) upload(numbers []int32) *device.Buffer {
	return device.Upload(e.programs.Device, numbers)
}

func (e *Encoder) queue(in inputs) *device.Buffer {
	x, rotations := e.embed(in)
	lengths := e.upload(in.lengths)
	defer device.Free(rotations, lengths)
	for i := range e.weights.Layers {
		x = e.layer(i, x.Once(), rotations, lengths)
	}
	return e.pool(x.Once(), e.upload(in.owners).Once(), len(in.lengths))
}

// embed gives a BERT no rotations.
func (e *Encoder) embed(in inputs) (x, rotations *device.Buffer) {
	tokens, positions := e.upload(in.tokens).Once(), e.upload(in.positions).Once()
	if !e.bert.IsBERT() {
		return e.weights.Embed(e.programs, tokens, positions)
	}
	call := e.programs.Call("embed texts")
	tables := transformer.ReadPart(call, e.weights.Embedding)
	ids, places, segments := call.Read(tokens), call.Read(positions), call.Read(e.upload(in.segments).Once())
	return call.Eval(func(*Graph) *Node { return e.bert.Embed(tables.Tensors(), ids.Node, places.Node, segments.Node) }), nil
}

func (e *Encoder) layer(i int, x, rotations, lengths *device.Buffer) *device.Buffer {
	call := e.programs.Call("encode")
	layer, input, sizes := e.weights.ReadLayer(call, i), call.Read(x), call.Read(lengths)
	if e.bert.IsBERT() {
		return call.Eval(func(*Graph) *Node { return e.bert.Layer(layer.Tensors(), input.Node, ops.Texts{Lengths: sizes.Node}) })
	}
	angles := call.Read(rotations)
	return call.Eval(func(*Graph) *Node {
		chains := arch.Tree{Rotations: angles.Node, Texts: &ops.Texts{Lengths: sizes.Node, IsCausal: true}}
		return layer.Kind.OverTree(layer.Tensors(), input.Node, chains)
	})
}

func (e *Encoder) pool(x, owners *device.Buffer, texts int) *device.Buffer {
	call := e.programs.Call(fmt.Sprint("pool ", texts))
	input, rows := call.Read(x), call.Read(owners)
	last := e.weights.Norm
	if e.bert.IsReranker {
		last = e.weights.Head
	}
	part := transformer.ReadPart(call, last)
	return call.Eval(func(g *Graph) *Node {
		states := input.Node
		if !e.bert.IsBERT() {
			states = arch.Norm(e.bert.Config, states, part.Tensors().ByName["weight"])
		}
		sums := states.Shape().Clone()
		sums.Dimensions[0] = texts
		pooled := ScatterSum(Zeros(g, sums), InsertAxes(rows.Node, -1), states, false, false)
		if e.bert.IsReranker {
			return e.bert.Score(part.Tensors(), pooled)
		}
		return pooled
	})
}
