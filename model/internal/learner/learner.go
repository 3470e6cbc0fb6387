// Package learner scores and trains token trees, driving the device a layer at a time.
// Compile time is then independent of depth, and any layer's activations can be kept or dropped.
package learner

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Options sets the shapes of the learner's programs.
type Options struct {
	Context         int  // the longest sequence
	MicroBatch      int  // the most tokens computed at once; at least Context
	KeptLayers      int  // whose activations wait for the backward pass; the others are computed again
	NoPrefixSharing bool // compute each sequence alone
	WholeGradients  bool // each device keeps its own whole gradient, so that they are summed only once an update
	Deterministic   bool // XLA was told to be
	Kernels         device.Kernels
	IsRecurrent     bool // some layer takes the tokens in chunks
	OffloadsInputs  bool // each layer's input waits for the backward pass in host memory
}

// A Learner spreads a batch over devices, each of which has a copy of the weights. It panics as
// package device does. Only Score and Values may be called concurrently.
type Learner struct {
	team    *device.Team
	workers []*worker // by rank
	options Options
}

// A worker runs one device's programs.
type worker struct {
	Sizes
	programs      *device.Programs
	options       Options
	sizes, chunks device.Buckets
}

// New returns a learner that has compiled nothing yet.
func New(devices device.Group, o Options) *Learner {
	l := &Learner{team: devices.Team(o.Kernels), options: o}
	s := o.Sizes(devices[0].Kind == plugin.CUDA)
	for _, programs := range l.team.Members {
		l.workers = append(l.workers, &worker{
			Sizes: s, programs: programs, options: o,
			sizes: s.packBuckets(), chunks: s.chunkBuckets(),
		})
	}
	return l
}

// Score returns each target's log-probability under the weights.
func (l *Learner) Score(ctx context.Context, copies transformer.Copies, batch []lm.Sequence, temperature float64) [][]float32 {
	return l.readBatch(ctx, copies, batch, headScore(temperature))
}

// Accumulate adds the gradient of the batch's loss to the optimiser's.
func (l *Learner) Accumulate(ctx context.Context, opt *Optimiser, batch []lm.Sequence, o lm.Objective) lm.Update {
	return l.trainBatch(ctx, opt, batch, headBackward(opt, o))
}

// A reader gives a number for each of a chunk's targets, from the last layer's output at those targets.
type reader func(l *worker, w *transformer.Weights, states *device.Buffer, chunk []target) *device.Buffer

// A teacher adds the gradient of a chunk's loss to those of the trained tensors above the last
// layer. It returns the gradient of the states, and the result of stackMeasures.
type teacher func(l *worker, w *transformer.Weights, states *device.Buffer, chunk []target) (dStates, measures *device.Buffer)

// deal checks a batch, and returns each device's packs.
func (l *Learner) deal(w *transformer.Weights, batch []lm.Sequence) (packs [][]*pack) {
	l.validate(w, batch)
	for _, share := range balance(pathsOf(batch, !l.options.NoPrefixSharing), len(l.workers)) {
		packs = append(packs, split(batch, share, l.workers[0].Sizes))
	}
	return packs
}

func (l *Learner) readBatch(ctx context.Context, copies transformer.Copies, batch []lm.Sequence, head reader) [][]float32 {
	numbers := perTarget(batch)
	packs := l.deal(copies[0], batch)
	scoring := progress.Start("Scoring", len(slices.Concat(packs...)), "micro-batches")
	defer scoring.End()
	collect := func(r *report) {
		defer scoring.Done()
		for i, number := range r.take(1) {
			if math.IsNaN(float64(number)) {
				panic(transformer.ErrNotFinite)
			}
			t := r.pack.targets[i]
			numbers[t.sequence][t.index] = number
		}
	}
	l.team.Each(func(rank int) {
		var previous *report
		for _, p := range packs[rank] {
			device.Check(ctx.Err())
			r := newReport(p)
			defer r.free()
			l.workers[rank].read(copies[rank], copies[rank].EveryLayer(), r, head)
			if previous != nil {
				collect(previous)
			}
			previous = r
		}
		if previous != nil {
			collect(previous)
		}
	})
	return numbers
}

func (l *Learner) trainBatch(ctx context.Context, opt *Optimiser, batch []lm.Sequence, head teacher) lm.Update {
	update := lm.Update{LogProbs: perTarget(batch)}
	targets := 0.0
	packs := l.deal(opt.copies[0], batch)
	computing := progress.Start("Gradients", len(slices.Concat(packs...)), "micro-batches")
	defer computing.End()
	collect := func(r *report) {
		defer computing.Done()
		update.Tokens += r.tokens
		for i, m := range unstackMeasures(r.take(measureFields)) {
			t := r.pack.targets[i]
			update.LogProbs[t.sequence][t.index] = m.output
			update.Loss += float64(t.Weight) * float64(m.loss)
			update.Entropy += float64(m.entropy)
			update.KL += float64(m.kl)
			update.Clipped += float64(m.clipped)
			targets++
		}
	}
	for round := range rounds(packs) {
		device.Check(ctx.Err())
		l.train(opt, opt.copies[0].EveryLayer(), round, head, collect)
	}
	opt.sumGradients()
	targets = max(targets, 1)
	update.Entropy /= targets
	update.KL /= targets
	update.Clipped /= targets
	return update
}

// train takes a pack on each device forward and back through some layers. A device whose pack is nil only joins in the sums.
// Without WholeGradients, a part's gradient is summed at once, so that no device holds more than its share of the others.
// The reports are collected once the backward pass is queued, which keeps the device busy until the next round is.
func (l *Learner) train(opt *Optimiser, layers []int, round []*pack, head teacher, collect func(*report)) {
	passes := make([]*pass, len(round))
	var reports []*report
	for rank, p := range round {
		if p == nil {
			continue
		}
		r := newReport(p)
		defer r.free()
		reports = append(reports, r)
		passes[rank] = &pass{worker: l.workers[rank], w: opt.copies[rank], layers: layers, opt: opt, report: r}
		defer passes[rank].free()
	}
	each := func(stage func(*pass)) {
		l.team.Each(func(rank int) {
			if passes[rank] != nil {
				stage(passes[rank])
			}
		})
		if !l.options.WholeGradients {
			opt.sumGradients()
		}
	}
	each(func(p *pass) { p.toTheLoss(head) })
	for depth := range slices.Backward(layers) {
		each(func(p *pass) { p.backThrough(depth) })
	}
	each((*pass).backThroughEmbedding)
	for _, r := range reports {
		collect(r)
	}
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
