package transformer

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/arch"
)

// A Layer is one layer's tensors, and any adapter's, as the arguments of a call.
type Layer struct {
	Kind arch.Kind
	// Trained is the adapter's tensors, or without one the layer's own.
	Trained device.Inputs

	inputs       map[string]*device.Input
	adapterScale float64
}

// ReadLayer declares layer i.
func (w *Weights) ReadLayer(call *device.Call, i int) Layer {
	layer := ReadPart(call, w.Layers[i])
	if w.Adapters != nil {
		layer.adapterScale = w.AdapterScale
		layer.read(call, w.Adapters[i])
	}
	return layer
}

// ReadPart declares any part, as a layer with no adapter.
func ReadPart(call *device.Call, part *Part) Layer {
	layer := Layer{Kind: part.Kind, inputs: map[string]*device.Input{}}
	layer.read(call, part)
	return layer
}

func (l *Layer) read(call *device.Call, part *Part) {
	l.Trained = call.ReadAll(part.Buffers)
	for i, spec := range part.Specs {
		l.inputs[spec.Name] = l.Trained[i]
	}
}

// Tensors returns the layer in the graph.
func (l Layer) Tensors() arch.Tensors {
	t := arch.Tensors{ByName: map[string]*Node{}, AdapterScale: l.adapterScale}
	for name, input := range l.inputs {
		t.ByName[name] = input.Node
	}
	return t
}

// An Embedder is all that comes before the first layer, as the arguments of a call.
type Embedder struct{ embedding, rotary *device.Input }

// ReadEmbedder declares it.
func (w *Weights) ReadEmbedder(call *device.Call) Embedder {
	return Embedder{embedding: call.Read(w.Embedding.Buffers[0]), rotary: call.Read(w.Rotary)}
}

// Embed starts the residual stream, and returns the tokens' rows of the rotary table.
func (e Embedder) Embed(tokens, positions *Node) (x, rotations *Node) {
	return ops.Widen(ops.Rows(e.embedding.Node, tokens)), ops.Rows(e.rotary.Node, positions)
}

// Embed is Embedder.Embed as a program of its own.
func (w *Weights) Embed(programs *device.Programs, tokens, positions *device.Buffer) (x, rotations *device.Buffer) {
	call := programs.Call("embed")
	embedder, ids, places := w.ReadEmbedder(call), call.Read(tokens), call.Read(positions)
	results := call.Run(func(*Graph) []*Node {
		x, rotations := embedder.Embed(ids.Node, places.Node)
		return []*Node{x, rotations}
	})
	return results[0], results[1]
}
