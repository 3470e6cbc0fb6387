package learner

import (
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/forest"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// A WarmUp is one of the two stages of warming up, for some work.
type WarmUp struct {
	learner *Learner
	isTrial bool
}

// Compile is the stage that compiles every program that the work can need, and runs none.
func (l *Learner) Compile() WarmUp { return WarmUp{learner: l} }

// Try is the stage that does the most of the work that fits one micro-batch, so that a shortage of memory shows before the first step.
func (l *Learner) Try() WarmUp { return WarmUp{learner: l, isTrial: true} }

// Score warms up Learner.Score.
func (w WarmUp) Score(copies transformer.Copies) { w.read(copies, headScore(1)) }

// Values warms up Learner.Values.
func (w WarmUp) Values(copies transformer.Copies) { w.read(copies, valueScore) }

// Update warms up Accumulate for an objective, and the optimiser's step.
func (w WarmUp) Update(opt *Optimiser, o lm.Objective) { w.train(opt, headBackward(opt, o)) }

// ValueUpdate warms up AccumulateValues, and the optimiser's step.
func (w WarmUp) ValueUpdate(opt *Optimiser) { w.train(opt, valueBackward(opt, 1)) }

func (w WarmUp) read(copies transformer.Copies, head reader) {
	l := w.learner
	w.inEveryShape(func(round []*pack) {
		l.team.Each(func(rank int) {
			r := newReport(round[rank])
			defer r.free()
			l.workers[rank].read(copies[rank], copies[rank].OneLayerOfEachKind(), r, head)
			device.Wait(r.chunks...)
		})
	})
}

func (w WarmUp) train(opt *Optimiser, head teacher) {
	l, layers := w.learner, opt.copies[0].OneLayerOfEachKind()
	defer opt.DropGradient()
	work := func(round []*pack) { l.train(opt, layers, round, head, func(*report) {}) }
	if !w.isTrial {
		opt.rehearse()
		opt.team.Rehearse(func() {
			w.inEveryShape(work)
			opt.sumGradients()
		})
		return
	}
	opt.eachShard(func(s *shard) {
		if l.options.WholeGradients {
			opt.Gradient(s.part)
		} else {
			opt.summed(s)
		}
	})
	held := make([][]*device.Buffer, len(l.workers))
	defer func() { device.Free(slices.Concat(held...)...) }()
	l.team.Each(func(rank int) { l.workers[rank].holdOtherLayers(opt.copies[rank], layers, &held[rank]) })
	w.inEveryShape(work)
	device.Free(slices.Concat(held...)...)
	opt.sumGradients()
	opt.eachShard(func(s *shard) { device.Wait(s.gradient...) })
}

// inEveryShape rehearses work in every shape or, in a trial, does it in the largest.
func (w WarmUp) inEveryShape(work func(round []*pack)) {
	l, first := w.learner, w.learner.workers[0]
	inEveryForm := func(size, targets int) {
		forms := []*forest.Grid{nil}
		for _, grid := range first.Grids(size) {
			forms = append(forms, &grid)
		}
		for _, grid := range forms {
			var round []*pack
			for range l.workers {
				round = append(round, dummy(size, targets, grid))
			}
			work(round)
		}
	}
	if w.isTrial {
		inEveryForm(first.sizes.Top(), first.chunks.Top())
		return
	}
	l.team.Rehearse(func() {
		for _, size := range first.sizes {
			for _, targets := range first.chunks {
				inEveryForm(size, targets)
			}
		}
	})
}

// holdOtherLayers takes the memory that all but some layers hold in a pass. One layer needs the scratch of any of its kind.
func (l *worker) holdOtherLayers(w *transformer.Weights, some []int, held *[]*device.Buffer) {
	tree, x := l.embed(w, dummy(l.sizes.Top(), 0, nil))
	defer tree.free()
	defer device.Free(x)
	keeping := l.options.KeptLayers - len(some)
	for _, layer := range slices.Backward(w.EveryLayer()) {
		if slices.Contains(some, layer) {
			continue
		}
		var y *device.Buffer
		var kept []*device.Buffer
		l.programs.Rehearse(func() { y, kept = l.forward(w, layer, x, tree) }) // for their shapes
		device.Free(append(kept, y)...)
		if !l.options.OffloadsInputs {
			*held = append(*held, l.programs.Zeros(y.Shape))
		}
		for i := 0; keeping > 0 && i < len(kept); i++ {
			*held = append(*held, l.programs.Zeros(kept[i].Shape))
		}
		keeping--
	}
}

// dummy makes a pack of one token and padding, whose targets have no weight.
func dummy(size, targets int, grid *forest.Grid) *pack {
	p := &pack{tokens: []int32{0}, targets: make([]target, targets), isLaidOut: true, grid: grid}
	p.Grow(-1, 1)
	p.padTo(size)
	return p
}
