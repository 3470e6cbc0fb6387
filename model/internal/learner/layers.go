package learner

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/transformer"
)

// A tree is a padded pack on the device. It has lists of keys for its blocks, or else paths.
type tree struct {
	tokens, rotations           *device.Buffer
	visible, ends               *device.Buffer
	pathTokens, lengths, places *device.Buffer
	chunks                      *chunks // nil unless a layer is recurrent
}

// embed pads and uploads a pack, and returns the input of the first layer too.
func (l *worker) embed(w *transformer.Weights, p *pack) (t tree, x *device.Buffer) {
	d := l.programs.Device
	l.layOut(p)
	if g := p.grid; g != nil {
		tokens, lengths, places := p.Paths(*g)
		t.pathTokens = device.Upload(d, tokens, g.Rows, g.Length)
		t.lengths = device.Upload(d, lengths)
		t.places = device.Upload(d, places)
	} else {
		blocks, keys := p.Len()/l.Block, min(l.Keys, p.Len())
		visible, ends := p.Visibility(l.Block, keys)
		t.visible = device.Upload(d, visible, blocks, keys)
		t.ends = device.Upload(d, ends, blocks, keys)
	}
	if room := l.Chunks(p.Len()); room > 0 {
		t.chunks = uploadChunks(d, &p.Forest, room)
	}
	t.tokens = device.Upload(d, p.tokens)
	x, t.rotations = w.Embed(l.programs, t.tokens, device.Upload(d, p.Positions).Once())
	return t, x
}

func (t tree) free() {
	device.Free(t.tokens, t.rotations, t.visible, t.ends, t.pathTokens, t.lengths, t.places)
	t.chunks.free()
}

// read declares the tree, and returns the function that gives it in the graph.
func (t tree) read(call *device.Call) func() arch.Tree {
	forAttention := t.readForAttention(call)
	if t.chunks == nil {
		return forAttention
	}
	addChunks := t.chunks.read(call)
	return func() arch.Tree { return addChunks(forAttention()) }
}

func (t tree) readForAttention(call *device.Call) func() arch.Tree {
	rotations := call.Read(t.rotations)
	if t.places == nil {
		visible, ends := call.Read(t.visible), call.Read(t.ends)
		return func() arch.Tree { return arch.Tree{Rotations: rotations.Node, Visible: visible.Node, Ends: ends.Node} }
	}
	tokens, lengths, places := call.Read(t.pathTokens), call.Read(t.lengths), call.Read(t.places)
	return func() arch.Tree {
		return arch.Tree{Rotations: rotations.Node, Paths: &ops.Paths{Tokens: tokens.Node, Lengths: lengths.Node, Places: places.Node}}
	}
}

// A layerCall is a layer, its input and the tree, as the arguments of a call.
type layerCall struct {
	*device.Call
	layer transformer.Layer
	x     *device.Input
	tree  func() arch.Tree
}

func (l *worker) callLayer(name string, w *transformer.Weights, layer int, x *device.Buffer, t tree) layerCall {
	call := l.programs.Call(name + ", " + w.Layers[layer].Kind.Name())
	return layerCall{Call: call, layer: w.ReadLayer(call, layer), x: call.Read(x), tree: t.read(call)}
}

func (c layerCall) output() *Node {
	return c.layer.Kind.OverTree(c.layer.Tensors(), c.x.Node, c.tree())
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
	activations, gradient, totals := call.ReadAll(kept), call.Update(dx), call.UpdateAll(opt.Gradient(trained))
	call.Do(func() {
		loss := func() *Node {
			y := device.Replay(gradient.Node.Graph(), activations.Nodes(), call.output)
			return ReduceAllSum(Mul(y, gradient.Node))
		}
		dx, sums := ops.AddGradients(loss, call.x.Node, call.layer.Trained.Nodes(), totals.Nodes())
		gradient.Set(dx)
		totals.Set(sums)
	})
}

func (l *worker) embedBackward(gradient, tokens, dx *device.Buffer) {
	call := l.programs.Call("embed backward")
	total, ids, rows := call.Update(gradient), call.Read(tokens), call.Read(dx)
	call.Do(func() { total.Set(addRows(total.Node, ids.Node, rows.Node)) })
}

func addRows(table, indices, rows *Node) *Node {
	return ScatterSum(table, InsertAxes(indices, -1), rows, false, false)
}

func addTo(total device.Updated, gradient *Node) { total.Set(Add(total.Node, ops.Widen(gradient))) }
