package learner

import (
	"context"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Values returns each target's value under weights that have a value head.
func (l *Learner) Values(ctx context.Context, copies transformer.Copies, batch []lm.Sequence) [][]float32 {
	return l.readBatch(ctx, copies, batch, valueScore)
}

// AccumulateValues adds the gradient of the batch's value loss to the optimiser's.
func (l *Learner) AccumulateValues(ctx context.Context, opt *Optimiser, batch []lm.Sequence, clip float64) lm.ValueUpdate {
	u := l.trainBatch(ctx, opt, batch, valueBackward(opt, clip))
	return lm.ValueUpdate{Loss: u.Loss, Clipped: u.Clipped}
}

func valueArguments(w *transformer.Weights, states *device.Buffer) []*device.Buffer {
	return slices.Concat(w.Norm.Buffers, w.Value.Buffers, []*device.Buffer{states})
}

// A valueHead is the graph built from valueArguments. It is float32 throughout.
type valueHead struct{ norm, weight, bias, states, values *Node }

func newValueHead(w *transformer.Weights, in *device.Arguments) valueHead {
	h := valueHead{norm: in.Next(), weight: ConvertDType(in.Next(), dtypes.Float32), bias: ConvertDType(in.Next(), dtypes.Float32), states: in.Next()}
	h.values = Add(ReduceSum(Mul(kernels.RMSNorm(h.states, h.norm, w.Config.NormEpsilon), h.weight), 1), Reshape(h.bias))
	return h
}

func valueScore(l *worker, w *transformer.Weights, states *device.Buffer, _ []target) *device.Buffer {
	return l.programs.Eval("value score", valueArguments(w, states), func(in *device.Arguments) *Node {
		return newValueHead(w, in).values
	})
}

func valueBackward(opt *Optimiser, clip float64) teacher {
	return func(l *worker, w *transformer.Weights, states *device.Buffer, chunk []target) (dStates, measures *device.Buffer) {
		updated := []*device.Buffer{opt.Gradient(w.Value)}
		if w.Adapters == nil {
			updated = append(updated, opt.Gradient(w.Norm))
		}
		read := append(valueArguments(w, states),
			column(l, chunk, func(t target) float32 { return t.Weight }),
			column(l, chunk, func(t target) float32 { return t.OldValue }),
			column(l, chunk, func(t target) float32 { return t.Return }),
			device.Upload(l.programs.Device, []float32{float32(clip)}).Once())
		results := l.programs.Run("value backward", updated, read, func(in *device.Arguments) []*Node {
			totals := in.Take(len(updated))
			h := newValueHead(w, in)
			weights, old, returns, clip := in.Next(), in.Next(), in.Next(), Reshape(in.Next())
			losses := kernels.ValueLoss(h.values, old, returns, clip)
			gradients := Gradient(ReduceAllSum(Mul(losses, weights)), h.states, h.weight, h.bias, h.norm)

			outputs := []*Node{addFlat(totals[0], gradients[1:3]...)}
			if w.Adapters == nil {
				outputs = append(outputs, addFlat(totals[1], gradients[3]))
			}
			none, clipped := ZerosLike(losses), ConvertDType(kernels.IsValueClipped(h.values, old, returns, clip), dtypes.Float32)
			return append(outputs, gradients[0], stackMeasures(h.values, none, none, clipped, losses))
		})
		return results[0], results[1]
	}
}
