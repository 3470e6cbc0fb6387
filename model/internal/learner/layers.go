package learner

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/arch"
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

// A layerCall is a layer, its input and the tree, as the arguments of a call.
type layerCall struct {
	*device.Call
	layer                       transformer.Layer
	x, rotations, visible, ends *device.Input
}

func (l *worker) callLayer(name string, w *transformer.Weights, layer int, x *device.Buffer, t tree) layerCall {
	call := l.programs.Call(name + ", " + w.Layers[layer].Kind.Name())
	return layerCall{
		Call: call, layer: w.ReadLayer(call, layer), x: call.Read(x),
		rotations: call.Read(t.rotations), visible: call.Read(t.visible), ends: call.Read(t.ends),
	}
}

func (c layerCall) output() *Node {
	tree := arch.Tree{Rotations: c.rotations.Node, Visible: c.visible.Node, Ends: c.ends.Node}
	return c.layer.Kind.OverTree(c.layer.Tensors(), c.x.Node, tree)
}

// forward returns a layer's output, and the activations that backward needs.
func (l *worker) forward(w *transformer.Weights, layer int, x *device.Buffer, t tree) (y *device.Buffer, kept []*device.Buffer) {
	call := l.callLayer("forward", w, layer, x, t)
	results := call.Run(func(g *Graph) []*Node {
		y, kept := device.Record(g, call.output)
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
	call := l.callLayer("backward", w, layer, x, t)
	activations, gradient, total := call.ReadAll(kept), call.Update(dx), call.Update(opt.Gradient(trained))
	call.Do(func() {
		y := device.Replay(total.Node.Graph(), activations.Nodes(), call.output)
		dx, sum := ops.AddGradients(ReduceAllSum(Mul(y, gradient.Node)), call.x.Node, call.layer.Trained.Nodes(), total.Node)
		gradient.Set(dx)
		total.Set(sum)
	})
}

func (l *worker) embedBackward(gradient, tokens, dx *device.Buffer) {
	call := l.programs.Call("embed backward")
	total, ids, rows := call.Update(gradient), call.Read(tokens), call.Read(dx)
	call.Do(func() {
		table := Reshape(total.Node, -1, dx.Shape.Dim(1))
		total.Set(Reshape(addRows(table, ids.Node, rows.Node), -1))
	})
}

func addRows(table, indices, rows *Node) *Node {
	return ScatterSum(table, InsertAxes(indices, -1), rows, false, false)
}

// addFlat adds tensors, end to end, to a float32 vector.
func addFlat(total device.Updated, tensors ...*Node) {
	total.Set(Add(total.Node, ops.Flatten(tensors...)))
}
