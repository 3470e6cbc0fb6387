package learner

import (
	"cmp"
	"fmt"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// The head runs only at targets, a chunk of them at a time, because logits for a whole
// micro-batch would be larger than everything else in it.

// A measure is what a head reports of one target. The output is its log-probability or value.
type measure struct{ output, entropy, kl, clipped, loss float32 }

func stackMeasures(output, entropy, kl, clipped, loss *Node) *Node {
	return Stack([]*Node{output, entropy, kl, clipped, loss}, 1)
}

func takeMeasures(stacked *device.Buffer) (measures []measure) {
	for m := range slices.Chunk(device.Take[float32](stacked), 5) {
		measures = append(measures, measure{m[0], m[1], m[2], m[3], m[4]})
	}
	return measures
}

// column uploads one field of a chunk's targets, padded with zeros.
func column[T int32 | float32](l *worker, chunk []target, field func(target) T) *device.Buffer {
	values := make([]T, l.chunks.Fit(len(chunk)))
	for i, t := range chunk {
		values[i] = field(t)
	}
	return device.Upload(l.programs.Device, values).Once()
}

func rows(l *worker, chunk []target) *device.Buffer {
	return column(l, chunk, func(t target) int32 { return t.row })
}

// pick returns the states that predict a chunk's targets, for one use. It is a program of its
// own, so that the heads are not compiled for every size of micro-batch.
func (l *worker) pick(x *device.Buffer, chunk []target) *device.Buffer {
	return l.programs.Eval("pick", []*device.Buffer{x, rows(l, chunk)}, func(in *device.Arguments) *Node {
		return kernels.Rows(in.Next(), in.Next())
	}).Once()
}

func (l *worker) pickBackward(dx, dStates *device.Buffer, chunk []target) {
	l.programs.Run("pick backward", []*device.Buffer{dx}, []*device.Buffer{rows(l, chunk), dStates.Once()}, func(in *device.Arguments) []*Node {
		return []*Node{addRows(in.Next(), in.Next(), in.Next())}
	})
}

func (l *worker) headArguments(w *transformer.Weights, states *device.Buffer, chunk []target, temperature float64) []*device.Buffer {
	return []*device.Buffer{
		w.Norm.Buffers[0], w.Head.Buffers[0], states,
		column(l, chunk, func(t target) int32 { return t.token }),
		device.Upload(l.programs.Device, []float32{float32(temperature)}).Once(),
	}
}

// A head is the graph built from headArguments.
type head struct {
	norm, weight, states *Node
	normed, logits       *Node
	logProbs, entropy    *Node
}

func newHead(w *transformer.Weights, in *device.Arguments) head {
	h := head{norm: in.Next(), weight: in.Next(), states: in.Next()}
	tokens, temperature := in.Next(), Reshape(in.Next())
	h.normed = kernels.RMSNorm(h.states, h.norm, w.Config.NormEpsilon)
	h.logits = kernels.SlicedLogits(h.normed, h.weight, w.Tokens)
	h.logProbs, h.entropy = kernels.LogProbs(Div(h.logits, temperature), tokens)
	return h
}

func headScore(temperature float64) reader {
	return func(l *worker, w *transformer.Weights, states *device.Buffer, chunk []target) *device.Buffer {
		return l.programs.Eval("head score", l.headArguments(w, states, chunk, temperature), func(in *device.Arguments) *Node {
			return newHead(w, in).logProbs
		})
	}
}

func headBackward(opt *Optimiser, o lm.Objective) teacher {
	return func(l *worker, w *transformer.Weights, states *device.Buffer, chunk []target) (dStates, measures *device.Buffer) {
		var updated []*device.Buffer
		if w.Adapters == nil {
			updated = []*device.Buffer{opt.Gradient(w.Norm), opt.Gradient(w.Head)}
		}
		read := slices.Concat(l.headArguments(w, states, chunk, cmp.Or(o.Temperature, 1)), []*device.Buffer{
			column(l, chunk, func(t target) float32 { return t.Weight }),
			column(l, chunk, func(t target) float32 { return t.Advantage }),
			column(l, chunk, func(t target) float32 { return t.OldLogProb }),
			column(l, chunk, func(t target) float32 { return t.ReferenceLogProb }),
			device.Upload(l.programs.Device, kernels.Coefficients(o)).Once(),
		})
		results := l.programs.Run("head backward, "+form(o), updated, read, func(in *device.Arguments) []*Node {
			var dNorm, dHead *Node
			if w.Adapters == nil {
				dNorm, dHead = in.Next(), in.Next()
			}
			h := newHead(w, in)
			weights := in.Next()
			losses := kernels.Loss(kernels.Targets{
				LogProbs: h.logProbs, Entropy: h.entropy,
				Advantages: in.Next(), OldLogProbs: in.Next(), ReferenceLogProbs: in.Next(),
			}, o, in.Next())

			dLogits := Gradient(ReduceAllSum(Mul(losses.Total, weights)), h.logits)[0]
			dNormed, dHead := kernels.AddLogitsBackward(dLogits, h.normed, h.weight, dHead)
			gradients := Gradient(ReduceAllSum(Mul(h.normed, StopGradient(dNormed))), h.states, h.norm)

			results := []*Node{gradients[0], stackMeasures(h.logProbs, h.entropy, losses.KL, losses.Clipped, losses.Total)}
			if w.Adapters != nil {
				return results
			}
			return append([]*Node{addFlat(dNorm, gradients[1]), dHead}, results...)
		})
		return results[0], results[1]
	}
}

// form names the terms of an objective, which decide its graph.
func form(o lm.Objective) string {
	name := "clipped"
	if o.Likelihood {
		name = "likelihood"
	} else if o.OnPolicy {
		name = "on policy"
	}
	if o.Entropy != 0 {
		name += " + entropy"
	}
	if o.KL != 0 {
		name += fmt.Sprint(" + ", o.KLEstimator)
	}
	return name
}
