package learner

import (
	"cmp"
	"fmt"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// The head runs only at targets, a chunk of them at a time, because logits for a whole
// micro-batch would be larger than everything else in it.

// A measure is what a head reports of one target. The output is its log-probability or value.
type measure struct{ output, entropy, kl, clipped, loss float32 }

const measureFields = 5

func stackMeasures(output, entropy, kl, clipped, loss *Node) *Node {
	return Stack([]*Node{output, entropy, kl, clipped, loss}, 1)
}

func unstackMeasures(stacked []float32) (measures []measure) {
	for m := range slices.Chunk(stacked, measureFields) {
		measures = append(measures, measure{m[0], m[1], m[2], m[3], m[4]})
	}
	return measures
}

// column uploads one field of a chunk's targets, padded with zeros, as an argument of a call.
func column[T int32 | float32](l *worker, call *device.Call, chunk []target, field func(target) T) *device.Input {
	values := make([]T, l.chunks.Fit(len(chunk)))
	for i, t := range chunk {
		values[i] = field(t)
	}
	return call.Read(device.Upload(l.programs.Device, values).Once())
}

// numbers uploads a vector as an argument of a call.
func (l *worker) numbers(call *device.Call, values ...float32) *device.Input {
	return call.Read(device.Upload(l.programs.Device, values).Once())
}

func rowOf(t target) int32      { return t.row }
func weightOf(t target) float32 { return t.Weight }

// pick returns the states that predict a chunk's targets, for one use. It is a program of its
// own, so that the heads are not compiled for every size of micro-batch.
func (l *worker) pick(x *device.Buffer, chunk []target) *device.Buffer {
	call := l.programs.Call("pick")
	states, rows := call.Read(x), column(l, call, chunk, rowOf)
	return call.Eval(func(*Graph) *Node { return ops.Rows(states.Node, rows.Node) }).Once()
}

func (l *worker) pickBackward(dx, dStates *device.Buffer, chunk []target) {
	call := l.programs.Call("pick backward")
	total, rows, picked := call.Update(dx), column(l, call, chunk, rowOf), call.Read(dStates.Once())
	call.Do(func() { total.Set(addRows(total.Node, rows.Node, picked.Node)) })
}

// A head is the last norm and the projection to logits, with a chunk of targets, as the arguments of a call.
type head struct {
	w                                         *transformer.Weights
	norm, weight, states, tokens, temperature *device.Input
}

func (l *worker) readHead(call *device.Call, w *transformer.Weights, states *device.Buffer, chunk []target, temperature float64) head {
	return head{
		w: w, norm: call.Read(w.Norm.Buffers[0]), weight: call.Read(w.Head.Buffers[0]), states: call.Read(states),
		tokens:      column(l, call, chunk, func(t target) int32 { return t.token }),
		temperature: l.numbers(call, float32(cmp.Or(temperature, 1))),
	}
}

// A prediction is the graph of a head.
type prediction struct{ normed, logits, logProbs, entropy *Node }

func (h head) predict() (p prediction) {
	p.normed = arch.Norm(h.w.Config, h.states.Node, h.norm.Node)
	p.logits = ops.SlicedLogits(p.normed, h.weight.Node, h.w.Tokens)
	p.logProbs, p.entropy = ops.LogProbs(p.logits, h.tokens.Node, Reshape(h.temperature.Node))
	return p
}

func headScore(temperature float64) reader {
	return func(l *worker, w *transformer.Weights, states *device.Buffer, chunk []target) *device.Buffer {
		call := l.programs.Call("head score")
		h := l.readHead(call, w, states, chunk, temperature)
		return call.Eval(func(*Graph) *Node { return h.predict().logProbs })
	}
}

// A loss is an objective and what it needs to know of a chunk's targets, as the arguments of a call.
type loss struct {
	objective                           lm.Objective
	weights, advantages, old, reference *device.Input
	episodeLogRatios, coefficients      *device.Input
	// isOnPolicy is an argument, so that a step's first mini-batch shares its program with the later ones.
	isOnPolicy *device.Input
}

func (l *worker) readLoss(call *device.Call, chunk []target, o lm.Objective) loss {
	isOnPolicy := call.Read(device.Upload(l.programs.Device, []bool{o.OnPolicy}).Once())
	o.OnPolicy = false
	return loss{
		objective: o, coefficients: l.numbers(call, kernels.Coefficients(o)...), isOnPolicy: isOnPolicy,
		weights:    column(l, call, chunk, weightOf),
		advantages: column(l, call, chunk, func(t target) float32 { return t.Advantage }),
		old:        column(l, call, chunk, func(t target) float32 { return t.OldLogProb }),
		reference:  column(l, call, chunk, func(t target) float32 { return t.ReferenceLogProb }),

		episodeLogRatios: column(l, call, chunk, func(t target) float32 { return t.EpisodeLogRatio }),
	}
}

func (s loss) of(p prediction) kernels.Losses {
	isOnPolicy := Reshape(s.isOnPolicy.Node)
	return kernels.Loss(kernels.Targets{
		LogProbs: p.logProbs, Entropy: p.entropy, Advantages: s.advantages.Node, ReferenceLogProbs: s.reference.Node,
		OldLogProbs:      Where(isOnPolicy, StopGradient(p.logProbs), s.old.Node),
		EpisodeLogRatios: Where(isOnPolicy, ZerosLike(p.logProbs), s.episodeLogRatios.Node),
	}, s.objective, s.coefficients.Node)
}

func headBackward(opt *Optimiser, o lm.Objective) teacher {
	return func(l *worker, w *transformer.Weights, states *device.Buffer, chunk []target) (dStates, measures *device.Buffer) {
		call := l.programs.Call("head backward, " + form(o))
		h, loss := l.readHead(call, w, states, chunk, o.Temperature), l.readLoss(call, chunk, o)
		isTrained := w.Adapters == nil
		var normTotal, headTotal device.Updated
		if isTrained {
			normTotal, headTotal = call.Update(opt.Gradient(w.Norm)[0]), call.Update(opt.Gradient(w.Head)[0])
		}
		results := call.Run(func(*Graph) []*Node {
			p := h.predict()
			losses := loss.of(p)
			dLogits := Gradient(ReduceAllSum(Mul(losses.Total, loss.weights.Node)), p.logits)[0]
			var dHead *Node
			if isTrained {
				dHead = headTotal.Node
			}
			dNormed, dHead := ops.AddLogitsBackward(dLogits, p.normed, h.weight.Node, dHead)
			gradients := Gradient(ReduceAllSum(Mul(p.normed, StopGradient(dNormed))), h.states.Node, h.norm.Node)
			if isTrained {
				headTotal.Set(dHead)
				addTo(normTotal, gradients[1])
			}
			return []*Node{gradients[0], stackMeasures(p.logProbs, p.entropy, losses.KL, losses.Clipped, losses.Total)}
		})
		return results[0], results[1]
	}
}

// form names the terms of an objective, which decide its graph.
func form(o lm.Objective) string {
	name := cmp.Or(o.Kind, "clipped")
	if o.Likelihood {
		name = "likelihood"
	}
	if o.Entropy != 0 {
		name += " + entropy"
	}
	if o.KL != 0 {
		name += fmt.Sprint(" + ", o.KLEstimator)
	}
	return name
}
