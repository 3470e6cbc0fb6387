// Package learner scores and trains token trees, driving the device a layer at a time.
// Compile time is then independent of depth, and memory holds one layer's activations.
package learner

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Options sets the shapes of the learner's programs.
type Options struct {
	Context    int  // the longest sequence
	MicroBatch int  // the most tokens computed at once; at least Context
	NoSharing  bool // compute each sequence alone
}

// A Learner panics as package device does. Only Score and Values may be called concurrently.
type Learner struct {
	programs *device.Programs
	options  Options

	block         int // tokens that share a list of keys
	chunk         int // targets whose logits exist at once
	sizes, depths device.Ladder
}

// New returns a learner that has compiled nothing yet.
func New(d *device.Device, o Options) *Learner {
	block := 32
	for block < 256 && block*32 <= o.Context {
		block *= 2
	}
	sizes := device.NewLadder(o.MicroBatch, 2, 4, block)
	return &Learner{
		programs: d.Programs(), options: o,
		block: block, chunk: min(max(sizes.Top()/4, 32), 1024),
		sizes: sizes, depths: device.NewLadder(o.Context, 2, 3, 32),
	}
}

// Score returns each target's log-probability under w.
func (l *Learner) Score(ctx context.Context, w *transformer.Weights, batch []lm.Sequence, temperature float64) [][]float32 {
	return l.readBatch(ctx, w, batch, l.headScore(w, cmp.Or(temperature, 1)))
}

// Accumulate adds the gradient of the batch's loss to the optimiser's.
func (l *Learner) Accumulate(ctx context.Context, opt *Optimiser, batch []lm.Sequence, o lm.Objective) lm.Update {
	return l.trainBatch(ctx, opt, batch, l.headBackward(opt, o))
}

// WarmUp compiles every program that Score and Accumulate can need for this objective,
// then runs the largest, so that a shortage of memory shows before the first step.
func (l *Learner) WarmUp(opt *Optimiser, o lm.Objective, scored ...*transformer.Weights) {
	l.warmUp(opt, l.headBackward(opt, o), func(p *pack) {
		for _, w := range scored {
			l.read(firstLayer(w), p, l.headScore(w, 1))
		}
	})
}

// A reader gives a number for each of a chunk's targets, from the last layer's output x.
type reader func(x *device.Buffer, chunk []target) *device.Buffer

// A teacher adds the gradient of a chunk's loss to dx and to those of the trained tensors
// above the last layer. It returns the result of stackMeasures.
type teacher func(x, dx *device.Buffer, chunk []target) *device.Buffer

func (l *Learner) readBatch(ctx context.Context, w *transformer.Weights, batch []lm.Sequence, head reader) [][]float32 {
	l.validate(w, batch)
	numbers := perTarget(batch)
	for _, p := range split(batch, l.sizes, !l.options.NoSharing) {
		device.Check(ctx.Err())
		for i, number := range l.read(w, p, head) {
			if math.IsNaN(float64(number)) {
				panic(transformer.ErrNotFinite)
			}
			numbers[p.targets[i].sequence][p.targets[i].index] = number
		}
	}
	return numbers
}

func (l *Learner) read(w *transformer.Weights, p *pack, head reader) (numbers []float32) {
	tree, x := l.embed(w, p)
	defer tree.free()
	for i := range w.Layers {
		x = l.forward(w, i, x.Once(), tree)
	}
	defer device.Free(x)
	for chunk := range slices.Chunk(p.targets, l.chunk) {
		numbers = append(numbers, device.Take[float32](head(x, chunk))[:len(chunk)]...)
	}
	return numbers
}

func (l *Learner) trainBatch(ctx context.Context, opt *Optimiser, batch []lm.Sequence, head teacher) lm.Update {
	l.validate(opt.weights, batch)
	update, targets := lm.Update{LogProbs: perTarget(batch)}, 0.0
	for _, p := range split(batch, l.sizes, !l.options.NoSharing) {
		device.Check(ctx.Err())
		update.Tokens += len(p.tokens)
		for i, m := range l.train(opt.weights, opt, p, head) {
			t := p.targets[i]
			update.LogProbs[t.sequence][t.index] = m.output
			update.Loss += float64(t.Weight) * float64(m.loss)
			update.Entropy += float64(m.entropy)
			update.KL += float64(m.kl)
			update.Clipped += float64(m.clipped)
			targets++
		}
	}
	targets = max(targets, 1)
	update.Entropy, update.KL, update.Clipped = update.Entropy/targets, update.KL/targets, update.Clipped/targets
	return update
}

func (l *Learner) train(w *transformer.Weights, opt *Optimiser, p *pack, head teacher) (measures []measure) {
	tree, x := l.embed(w, p)
	defer tree.free()
	inputs := []*device.Buffer{x}
	defer func() { device.Free(inputs...) }()
	for i := range w.Layers {
		inputs = append(inputs, l.forward(w, i, inputs[i], tree))
	}

	output := inputs[len(w.Layers)]
	dx := l.programs.Zeros(output.Shape)
	defer device.Free(dx)
	for chunk := range slices.Chunk(p.targets, l.chunk) {
		measures = append(measures, takeMeasures(head(output, dx, chunk))[:len(chunk)]...)
	}
	for i := range slices.Backward(w.Layers) {
		l.backward(w, i, opt, inputs[i], dx, tree)
	}
	if w.Adapters == nil {
		l.embedBackward(opt.States[w.Embedding].Gradient, tree.tokens, dx)
	}
	return measures
}

func (l *Learner) warmUp(opt *Optimiser, head teacher, read func(*pack)) {
	l.programs.Rehearse(func() {
		for _, size := range l.sizes {
			for _, depth := range l.depths {
				read(chains(size, depth))
				l.train(firstLayer(opt.weights), opt, chains(size, depth), head)
			}
		}
	})
	opt.warmUp()

	// One layer needs the scratch of any. Of the others, only the inputs are held.
	w := opt.weights
	for range w.Layers[1:] {
		defer device.Free(l.programs.Zeros(shapes.Make(dtypes.Float32, l.sizes.Top(), w.Config.Width)))
	}
	l.train(firstLayer(w), opt, chains(l.sizes.Top(), l.depths.Top()), head)
}

func firstLayer(w *transformer.Weights) *transformer.Weights {
	shallow := *w
	shallow.Layers = w.Layers[:1]
	return &shallow
}

// chains makes a pack whose blocks start as deep as they can, up to depth. Its one
// target has no weight, so it adds nothing to a gradient.
func chains(size, depth int) *pack {
	p := &pack{targets: make([]target, 1)}
	for row := range int32(size) {
		position := min(row, int32(depth))
		p.add(0, position, position-1)
	}
	return p
}

func (l *Learner) validate(w *transformer.Weights, batch []lm.Sequence) {
	for i, sequence := range batch {
		if len(sequence.Tokens) > l.options.Context {
			panic(fmt.Errorf("a sequence of %d tokens is longer than the context of %d", len(sequence.Tokens), l.options.Context))
		}
		device.Check(w.CheckTokens(sequence.Tokens))
		for _, t := range sequence.Targets {
			if t.Position < 1 || t.Position >= len(sequence.Tokens) {
				panic(fmt.Errorf("sequence %d has %d tokens, so position %d cannot be predicted", i, len(sequence.Tokens), t.Position))
			}
		}
	}
}

func perTarget(batch []lm.Sequence) [][]float32 {
	values := make([][]float32, len(batch))
	for i, sequence := range batch {
		values[i] = make([]float32, len(sequence.Targets))
	}
	return values
}
