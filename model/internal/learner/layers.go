package learner

import (
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/transformer"
)

// A tree is a padded pack on the device.
type tree struct{ tokens, rotations, visible, ends *device.Buffer }

// embed pads and uploads a pack, and returns the input of the first layer too.
func (l *worker) embed(w *transformer.Weights, p *pack) (t tree, x *device.Buffer) {
	d := l.programs.Device
	p.padTo(l.sizes.Fit(len(p.tokens)))
	keys := min(l.Keys, len(p.tokens))
	visible, ends := p.visibility(l.Block, keys)
	t.visible, t.ends = device.Upload(d, visible, len(visible)/keys, keys), device.Upload(d, ends, len(ends)/keys, keys)
	t.tokens = device.Upload(d, p.tokens)
	x, t.rotations = w.Embed(l.programs, t.tokens, device.Upload(d, p.positions).Once())
	return t, x
}

func (t tree) free() { device.Free(t.tokens, t.rotations, t.visible, t.ends) }

func blockArguments(w *transformer.Weights, layer int, x *device.Buffer, t tree) []*device.Buffer {
	return slices.Concat(w.LayerBuffers(layer), []*device.Buffer{x, t.rotations, t.visible, t.ends})
}

// A block is a layer and its input, bound from blockArguments.
type block struct {
	transformer.Layer
	x     *Node
	apply func() *Node
}

func (l *worker) bindBlock(w *transformer.Weights, in *device.Arguments) block {
	layer, attention := w.BindLayer(in), kernels.TreeAttention
	if l.options.CuDNN {
		attention = kernels.FusedTreeAttention
	}
	x, rotations, visible, ends := in.Next(), in.Next(), in.Next(), in.Next()
	return block{layer, x, func() *Node {
		return layer.Block(x, rotations, func(q, k, v *Node) *Node { return attention(q, k, v, visible, ends) })
	}}
}

// forward returns a layer's output, and the activations that backward needs.
func (l *worker) forward(w *transformer.Weights, layer int, x *device.Buffer, t tree) (y *device.Buffer, kept []*device.Buffer) {
	results := l.programs.Run("block forward", nil, blockArguments(w, layer, x, t), func(in *device.Arguments) []*Node {
		y, kept := device.Record(in.Graph, l.bindBlock(w, in).apply)
		return append([]*Node{y}, kept...)
	})
	return results[0], results[1:]
}

// backward replaces dx, the gradient of a layer's output, by that of its input x, and adds
// to the gradient of its weights.
func (l *worker) backward(w *transformer.Weights, layer int, opt *Optimiser, x, dx *device.Buffer, t tree, kept []*device.Buffer) {
	trained := w.Layers[layer]
	if w.Adapters != nil {
		trained = w.Adapters[layer]
	}
	updated := []*device.Buffer{dx, opt.Gradient(trained)}
	l.programs.Run("block backward", updated, slices.Concat(blockArguments(w, layer, x, t), kept), func(in *device.Arguments) []*Node {
		dy, total, b := in.Next(), in.Next(), l.bindBlock(w, in)
		y := device.Replay(in.Graph, in.Take(len(kept)), b.apply)
		inputs := []*Node{b.x}
		for _, spec := range trained.Specs {
			inputs = append(inputs, b.Tensors[spec.Name])
		}
		gradients := Gradient(ReduceAllSum(Mul(y, dy)), inputs...)
		return []*Node{gradients[0], addFlat(total, gradients[1:]...)}
	})
}

func (l *worker) embedBackward(gradient, tokens, dx *device.Buffer) {
	l.programs.Run("embed backward", []*device.Buffer{gradient}, []*device.Buffer{tokens, dx}, func(in *device.Arguments) []*Node {
		total, tokens, dx := in.Next(), in.Next(), in.Next()
		return []*Node{Reshape(addRows(Reshape(total, -1, dx.Shape().Dim(1)), tokens, dx), -1)}
	})
}

func addRows(table, indices, rows *Node) *Node {
	return ScatterSum(table, InsertAxes(indices, -1), rows, false, false)
}

// addFlat adds tensors, end to end, to a float32 vector.
func addFlat(total *Node, tensors ...*Node) *Node { return Add(total, flatten(tensors)) }

// flatten joins tensors into one float32 vector.
func flatten(tensors []*Node) *Node {
	flat := make([]*Node, len(tensors))
	for i, tensor := range tensors {
		flat[i] = Reshape(ConvertDType(tensor, dtypes.Float32), -1)
	}
	return Concatenate(flat, 0)
}
