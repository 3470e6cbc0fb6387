package learner

import (
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/transformer"
)

// A report is what a head says of a pack's targets. It stays on the device until the host has queued other work,
// so that the device is not idle while the host waits.
type report struct {
	pack   *pack
	tokens int // before padding
	chunks []*device.Buffer
	counts []int // of each chunk's targets, before padding
}

func newReport(p *pack) *report { return &report{pack: p, tokens: len(p.tokens)} }

func (r *report) add(chunk []target, result *device.Buffer) {
	r.chunks = append(r.chunks, result)
	r.counts = append(r.counts, len(chunk))
}

// take downloads and frees the report, which has so many numbers for each target.
func (r *report) take(each int) (numbers []float32) {
	defer r.free()
	for i, chunk := range r.chunks {
		numbers = append(numbers, device.Download[float32](chunk)[:r.counts[i]*each]...)
	}
	return numbers
}

func (r *report) free() { device.Free(r.chunks...) }

// read takes a report's pack forward through some layers, and reports a number for each target.
func (l *worker) read(w *transformer.Weights, layers []int, r *report, head reader) {
	tree, x := l.embed(w, r.pack)
	defer tree.free()
	for _, i := range layers {
		y, kept := l.forward(w, i, x.Once(), tree)
		device.Free(kept...)
		x = y
	}
	defer device.Free(x)
	for chunk := range device.Chunks(l.chunks, r.pack.targets) {
		r.add(chunk, head(l, w, l.pick(x, chunk), chunk))
	}
}

// A pass is one pack on its way forward and back through one device.
type pass struct {
	*worker
	w      *transformer.Weights
	layers []int // that it goes through: all of them, except in a warm-up
	opt    *Optimiser
	report *report

	tree   tree
	inputs []*device.Buffer   // of each of those layers, then the last one's output
	kept   [][]*device.Buffer // by each of them
	dx     *device.Buffer
}

func (p *pass) keeps(depth int) bool { return depth >= len(p.layers)-p.options.KeptLayers }

// toTheLoss goes forward, and back through the head.
func (p *pass) toTheLoss(head teacher) {
	var x *device.Buffer
	p.tree, x = p.embed(p.w, p.report.pack)
	p.inputs = []*device.Buffer{x}
	p.kept = make([][]*device.Buffer, len(p.layers))
	for depth, layer := range p.layers {
		x, p.kept[depth] = p.forward(p.w, layer, x, p.tree)
		p.inputs = append(p.inputs, x)
		if !p.keeps(depth) {
			device.Free(p.kept[depth]...)
		}
		if p.options.OffloadsInputs {
			p.programs.Device.Offload(p.inputs[depth])
		}
	}
	p.dx = p.programs.Zeros(x.Shape)
	for chunk := range device.Chunks(p.chunks, p.report.pack.targets) {
		dStates, measures := head(p.worker, p.w, p.pick(x, chunk), chunk)
		p.report.add(chunk, measures)
		p.pickBackward(p.dx, dStates, chunk)
	}
}

func (p *pass) backThrough(depth int) {
	layer := p.layers[depth]
	device.Free(p.inputs[depth+1])
	if !p.keeps(depth) {
		var y *device.Buffer
		y, p.kept[depth] = p.forward(p.w, layer, p.inputs[depth], p.tree)
		device.Free(y)
	}
	p.backward(p.w, layer, p.opt, p.inputs[depth], p.dx, p.tree, p.kept[depth])
	device.Free(p.kept[depth]...)
}

func (p *pass) backThroughEmbedding() {
	if p.w.Adapters == nil {
		p.embedBackward(p.opt.Gradient(p.w.Embedding)[0], p.tree.tokens, p.dx)
	}
}

func (p *pass) free() {
	p.tree.free()
	device.Free(slices.Concat(p.kept...)...)
	device.Free(p.inputs...)
	device.Free(p.dx)
}
