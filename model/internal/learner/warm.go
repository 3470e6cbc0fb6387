package learner

import (
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Warming up compiles every program that some work can need. A GPU then does the most of that work
// that fits one micro-batch, so that a shortage of memory shows before the first step.
// A CPU does not, since there a shortage gives no error to report: the system kills the process.

// WarmUpScore warms up Score.
func (l *Learner) WarmUpScore(copies transformer.Copies) { l.warmUpReading(copies, headScore(1)) }

// WarmUpValues warms up Values.
func (l *Learner) WarmUpValues(copies transformer.Copies) { l.warmUpReading(copies, valueScore) }

// WarmUpUpdate warms up Accumulate for an objective, and the optimiser's step.
func (l *Learner) WarmUpUpdate(opt *Optimiser, o lm.Objective) {
	l.warmUpTraining(opt, headBackward(opt, o))
}

// WarmUpValueUpdate warms up AccumulateValues, and the optimiser's step.
func (l *Learner) WarmUpValueUpdate(opt *Optimiser) { l.warmUpTraining(opt, valueBackward(opt, 1)) }

func (l *Learner) warmUpReading(copies transformer.Copies, head reader) {
	l.atEverySize(func(round []*pack) {
		l.team.Each(func(rank int) {
			r := newReport(round[rank])
			defer r.free()
			l.workers[rank].read(copies[rank], copies[rank].OneLayerOfEachKind(), r, head)
			device.Wait(r.chunks...)
		})
	}, func() {})
}

func (l *Learner) warmUpTraining(opt *Optimiser, head teacher) {
	defer opt.DropGradient()
	opt.rehearse()
	held := make([][]*device.Buffer, len(l.workers))
	defer func() { device.Free(slices.Concat(held...)...) }()
	layers := opt.copies[0].OneLayerOfEachKind()
	l.atEverySize(func(round []*pack) { l.train(opt, layers, round, head, func(*report) {}) }, func() {
		opt.DropGradient() // which was only rehearsed
		opt.eachShard(func(s *shard) { opt.summed(s) })
		l.team.Each(func(rank int) { l.workers[rank].holdOtherLayers(opt.copies[rank], layers, &held[rank]) })
	})
	opt.eachShard(func(s *shard) { device.Wait(s.gradient) })
}

// atEverySize rehearses work at every size, and on a GPU then does it at the largest.
func (l *Learner) atEverySize(work func(round []*pack), beforeTheLargest func()) {
	dummies := func(size, targets int) (round []*pack) {
		for range l.workers {
			round = append(round, dummy(size, targets))
		}
		return round
	}
	first := l.workers[0]
	l.team.Rehearse(func() {
		for _, size := range first.sizes {
			for _, targets := range first.chunks {
				work(dummies(size, targets))
			}
		}
	})
	if first.programs.Device.Kind == plugin.CPU {
		return
	}
	beforeTheLargest()
	work(dummies(first.sizes.Top(), first.chunks.Top()))
}

// holdOtherLayers takes the memory that all but some layers hold in a pass. One layer needs the scratch of any of its kind.
func (l *worker) holdOtherLayers(w *transformer.Weights, some []int, held *[]*device.Buffer) {
	tree, x := l.embed(w, dummy(l.sizes.Top(), 0))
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
		*held = append(*held, l.programs.Zeros(y.Shape))
		for i := 0; keeping > 0 && i < len(kept); i++ {
			*held = append(*held, l.programs.Zeros(kept[i].Shape))
		}
		keeping--
	}
}

// dummy makes a pack of padding, whose targets have no weight.
func dummy(size, targets int) *pack {
	p := &pack{targets: make([]target, targets)}
	p.padTo(size)
	return p
}
