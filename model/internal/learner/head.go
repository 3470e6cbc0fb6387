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
func column[T int32 | float32](l *Learner, chunk []target, field func(target) T) *device.Buffer {
	values := make([]T, l.chunk)
	for i, t := range chunk {
		values[i] = field(t)
	}
	return device.Upload(l.programs.Device, values).Once()
}

func (l *Learner) headArguments(w *transformer.Weights, x *device.Buffer, chunk []target, temperature float64) []*device.Buffer {
	return []*device.Buffer{
		w.Norm.Buffers[0], w.Head.Buffers[0], x,
		column(l, chunk, func(t target) int32 { return t.row }),
		column(l, chunk, func(t target) int32 { return t.token }),
		device.Upload(l.programs.Device, []float32{float32(temperature)}).Once(),
	}
}

// A head is the graph built from headArguments.
type head struct {
	norm, weight, rows       *Node
	picked, normed, logits   *Node
	logProbs, entropyOfToken *Node
}

func newHead(w *transformer.Weights, in *device.Arguments) head {
	h := head{norm: in.Next(), weight: in.Next()}
	x, rows, tokens, temperature := in.Next(), in.Next(), in.Next(), Reshape(in.Next())
	h.rows, h.picked = rows, kernels.Rows(x, rows)
	h.normed = kernels.RMSNorm(h.picked, h.norm, w.Config.NormEpsilon)
	h.logits = kernels.Logits(h.normed, h.weight, w.Tokens)
	h.logProbs, h.entropyOfToken = kernels.LogProbs(Div(h.logits, temperature), tokens)
	return h
}

func (l *Learner) headScore(w *transformer.Weights, temperature float64) reader {
	return func(x *device.Buffer, chunk []target) *device.Buffer {
		return l.programs.Eval("head score", l.headArguments(w, x, chunk, temperature), func(in *device.Arguments) *Node {
			return newHead(w, in).logProbs
		})
	}
}

func (l *Learner) headBackward(opt *Optimiser, o lm.Objective) teacher {
	w := opt.weights
	return func(x, dx *device.Buffer, chunk []target) *device.Buffer {
		updated := []*device.Buffer{dx}
		if w.Adapters == nil {
			updated = append(updated, opt.States[w.Norm].Gradient, opt.States[w.Head].Gradient)
		}
		read := slices.Concat(l.headArguments(w, x, chunk, cmp.Or(o.Temperature, 1)), []*device.Buffer{
			column(l, chunk, func(t target) float32 { return t.Weight }),
			column(l, chunk, func(t target) float32 { return t.Advantage }),
			column(l, chunk, func(t target) float32 { return t.OldLogProb }),
			column(l, chunk, func(t target) float32 { return t.ReferenceLogProb }),
			device.Upload(l.programs.Device, kernels.Coefficients(o)).Once(),
		})
		return l.programs.Run("head backward, "+form(o), updated, read, func(in *device.Arguments) []*Node {
			totals := in.Take(len(updated))
			h := newHead(w, in)
			weights := in.Next()
			losses := kernels.Loss(kernels.Targets{
				LogProbs: h.logProbs, Entropy: h.entropyOfToken,
				Advantages: in.Next(), OldLogProbs: in.Next(), ReferenceLogProbs: in.Next(),
			}, o, in.Next())

			dLogits := Gradient(ReduceAllSum(Mul(losses.Total, weights)), h.logits)[0]
			dNormed, dWeight := kernels.LogitsBackward(dLogits, h.normed, h.weight)
			gradients := Gradient(ReduceAllSum(Mul(h.normed, StopGradient(dNormed))), h.picked, h.norm)

			outputs := []*Node{addRows(totals[0], h.rows, gradients[0])}
			if w.Adapters == nil {
				outputs = append(outputs, Add(totals[1], flatten(gradients[1:])), Add(totals[2], Reshape(dWeight, -1)))
			}
			return append(outputs, stackMeasures(h.logProbs, h.entropyOfToken, losses.KL, losses.Clipped, losses.Total))
		})[0]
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
