package learner

import (
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/transformer"
)

// read takes a pack forward, and returns a number for each target.
func (l *worker) read(w *transformer.Weights, p *pack, head reader) (numbers []float32) {
	tree, x := l.embed(w, p)
	defer tree.free()
	for i := range w.Layers {
		y, kept := l.forward(w, i, x.Once(), tree)
		device.Free(kept...)
		x = y
	}
	defer device.Free(x)
	for chunk := range device.Chunks(l.chunks, p.targets) {
		numbers = append(numbers, device.Take[float32](head(l, w, l.pick(x, chunk), chunk))[:len(chunk)]...)
	}
	return numbers
}

// A pass is one pack on its way forward and back through one device.
type pass struct {
	*worker
	w      *transformer.Weights
	opt    *Optimiser
	pack   *pack
	tokens int // before padding

	tree     tree
	inputs   []*device.Buffer   // of each layer, then the last one's output
	kept     [][]*device.Buffer // by layer
	dx       *device.Buffer
	measures []measure // by target
}

func (p *pass) keeps(layer int) bool { return layer >= len(p.w.Layers)-p.options.KeptLayers }

// toTheLoss goes forward, and back through the head.
func (p *pass) toTheLoss(head teacher) {
	var x *device.Buffer
	p.tree, x = p.embed(p.w, p.pack)
	p.inputs, p.kept = []*device.Buffer{x}, make([][]*device.Buffer, len(p.w.Layers))
	for i := range p.w.Layers {
		x, p.kept[i] = p.forward(p.w, i, x, p.tree)
		if p.inputs = append(p.inputs, x); !p.keeps(i) {
			device.Free(p.kept[i]...)
		}
	}
	p.dx = p.programs.Zeros(x.Shape)
	for chunk := range device.Chunks(p.chunks, p.pack.targets) {
		dStates, stacked := head(p.worker, p.w, p.pick(x, chunk), chunk)
		p.measures = append(p.measures, takeMeasures(stacked)[:len(chunk)]...)
		p.pickBackward(p.dx, dStates, chunk)
	}
}

func (p *pass) backThrough(layer int) {
	if device.Free(p.inputs[layer+1]); !p.keeps(layer) {
		var y *device.Buffer
		y, p.kept[layer] = p.forward(p.w, layer, p.inputs[layer], p.tree)
		device.Free(y)
	}
	p.backward(p.w, layer, p.opt, p.inputs[layer], p.dx, p.tree, p.kept[layer])
	device.Free(p.kept[layer]...)
}

func (p *pass) backThroughEmbedding() {
	if p.w.Adapters == nil {
		p.embedBackward(p.opt.Gradient(p.w.Embedding), p.tree.tokens, p.dx)
	}
}

func (p *pass) free() {
	p.tree.free()
	device.Free(slices.Concat(append(p.kept, p.inputs, []*device.Buffer{p.dx})...)...)
}
