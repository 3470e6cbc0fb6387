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

// Values returns each target's value under w, which has a value head.
func (l *Learner) Values(ctx context.Context, w *transformer.Weights, batch []lm.Sequence) [][]float32 {
	return l.readBatch(ctx, w, batch, l.valueScore(w))
}

// AccumulateValues adds the gradient of the batch's value loss to the optimiser's.
func (l *Learner) AccumulateValues(ctx context.Context, opt *Optimiser, batch []lm.Sequence, clip float64) lm.ValueUpdate {
	u := l.trainBatch(ctx, opt, batch, l.valueBackward(opt, clip))
	return lm.ValueUpdate{Loss: u.Loss, Clipped: u.Clipped}
}

// WarmUpCritic is WarmUp for Values and AccumulateValues.
func (l *Learner) WarmUpCritic(opt *Optimiser) {
	l.warmUp(opt, l.valueBackward(opt, 1), func(p *pack) { l.read(firstLayer(opt.weights), p, l.valueScore(opt.weights)) })
}

func (l *Learner) valueArguments(w *transformer.Weights, x *device.Buffer, chunk []target) []*device.Buffer {
	return slices.Concat(w.Norm.Buffers, w.Value.Buffers, []*device.Buffer{x, column(l, chunk, func(t target) int32 { return t.row })})
}

// A valueHead is the graph built from valueArguments. It is float32 throughout.
type valueHead struct{ norm, weight, bias, rows, picked, values *Node }

func newValueHead(w *transformer.Weights, in *device.Arguments) valueHead {
	h := valueHead{norm: in.Next(), weight: ConvertDType(in.Next(), dtypes.Float32), bias: ConvertDType(in.Next(), dtypes.Float32)}
	x, rows := in.Next(), in.Next()
	h.rows, h.picked = rows, kernels.Rows(x, rows)
	h.values = Add(ReduceSum(Mul(kernels.RMSNorm(h.picked, h.norm, w.Config.NormEpsilon), h.weight), 1), Reshape(h.bias))
	return h
}

func (l *Learner) valueScore(w *transformer.Weights) reader {
	return func(x *device.Buffer, chunk []target) *device.Buffer {
		return l.programs.Eval("value score", l.valueArguments(w, x, chunk), func(in *device.Arguments) *Node {
			return newValueHead(w, in).values
		})
	}
}

func (l *Learner) valueBackward(opt *Optimiser, clip float64) teacher {
	w := opt.weights
	return func(x, dx *device.Buffer, chunk []target) *device.Buffer {
		updated := []*device.Buffer{dx, opt.States[w.Value].Gradient}
		if w.Adapters == nil {
			updated = append(updated, opt.States[w.Norm].Gradient)
		}
		read := append(l.valueArguments(w, x, chunk),
			column(l, chunk, func(t target) float32 { return t.Weight }),
			column(l, chunk, func(t target) float32 { return t.OldValue }),
			column(l, chunk, func(t target) float32 { return t.Return }),
			device.Upload(l.programs.Device, []float32{float32(clip)}).Once())
		return l.programs.Run("value backward", updated, read, func(in *device.Arguments) []*Node {
			totals := in.Take(len(updated))
			h := newValueHead(w, in)
			weights, old, returns, clip := in.Next(), in.Next(), in.Next(), Reshape(in.Next())
			losses := kernels.ValueLoss(h.values, old, returns, clip)
			gradients := Gradient(ReduceAllSum(Mul(losses, weights)), h.picked, h.weight, h.bias, h.norm)

			outputs := []*Node{addRows(totals[0], h.rows, gradients[0]), Add(totals[1], flatten(gradients[1:3]))}
			if w.Adapters == nil {
				outputs = append(outputs, Add(totals[2], flatten(gradients[3:])))
			}
			none := ZerosLike(losses)
			return append(outputs, stackMeasures(h.values, none, none, ConvertDType(kernels.IsValueClipped(h.values, old, returns, clip), dtypes.Float32), losses))
		})[0]
	}
}
