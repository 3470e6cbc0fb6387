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
func (l *Learner) embed(w *transformer.Weights, p *pack) (t tree, x *device.Buffer) {
	d := l.programs.Device
	p.padTo(l.sizes.Fit(len(p.tokens)))
	visible, ends := p.visibility(l.block, l.depths)
	blocks := len(p.tokens) / l.block
	t.visible, t.ends = device.Upload(d, visible, blocks, len(visible)/blocks), device.Upload(d, ends, blocks, len(ends)/blocks)
	t.tokens = device.Upload(d, p.tokens)
	x, t.rotations = w.Embed(l.programs, t.tokens, device.Upload(d, p.positions).Once())
	return t, x
}

func (t tree) free() { device.Free(t.tokens, t.rotations, t.visible, t.ends) }

func blockArguments(w *transformer.Weights, layer int, x *device.Buffer, t tree) []*device.Buffer {
	return slices.Concat(w.LayerBuffers(layer), []*device.Buffer{x, t.rotations, t.visible, t.ends})
}

// block builds a layer from blockArguments.
func block(w *transformer.Weights, in *device.Arguments) (layer transformer.Layer, x, y *Node) {
	layer = w.BindLayer(in)
	x, rotations, visible, ends := in.Next(), in.Next(), in.Next(), in.Next()
	return layer, x, layer.Block(x, rotations, func(q, k, v *Node) *Node {
		return kernels.TreeAttention(q, k, v, visible, ends)
	})
}

func (l *Learner) forward(w *transformer.Weights, layer int, x *device.Buffer, t tree) *device.Buffer {
	return l.programs.Eval("block forward", blockArguments(w, layer, x, t), func(in *device.Arguments) *Node {
		_, _, y := block(w, in)
		return y
	})
}

// backward computes the layer again from its input x, replaces dx, the gradient of its
// output, by that of x, and adds to the gradient of its weights.
func (l *Learner) backward(w *transformer.Weights, layer int, opt *Optimiser, x, dx *device.Buffer, t tree) {
	trained := w.Layers[layer]
	if w.Adapters != nil {
		trained = w.Adapters[layer]
	}
	updated := []*device.Buffer{dx, opt.States[trained].Gradient}
	l.programs.Run("block backward", updated, blockArguments(w, layer, x, t), func(in *device.Arguments) []*Node {
		dy, total := in.Next(), in.Next()
		layer, x, y := block(w, in)
		inputs := []*Node{x}
		for _, spec := range trained.Specs {
			inputs = append(inputs, layer.Tensors[spec.Name])
		}
		gradients := Gradient(ReduceAllSum(Mul(y, dy)), inputs...)
		return []*Node{gradients[0], Add(total, flatten(gradients[1:]))}
	})
}

func (l *Learner) embedBackward(gradient, tokens, dx *device.Buffer) {
	l.programs.Run("embed backward", []*device.Buffer{gradient}, []*device.Buffer{tokens, dx}, func(in *device.Arguments) []*Node {
		total, tokens, dx := in.Next(), in.Next(), in.Next()
		return []*Node{Reshape(addRows(Reshape(total, -1, dx.Shape().Dim(1)), tokens, dx), -1)}
	})
}

func addRows(table, indices, rows *Node) *Node {
	return ScatterSum(table, InsertAxes(indices, -1), rows, false, false)
}

// flatten joins tensors into one float32 vector.
func flatten(tensors []*Node) *Node {
	flat := make([]*Node, len(tensors))
	for i, tensor := range tensors {
		flat[i] = Reshape(ConvertDType(tensor, dtypes.Float32), -1)
	}
	return Concatenate(flat, 0)
}
