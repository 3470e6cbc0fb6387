package learner

import (
	"context"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/checkpoint"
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

// A valueHead is the last norm and a critic's head, with some states, as the arguments of a call.
type valueHead struct {
	config                     checkpoint.Config
	norm, weight, bias, states *device.Input
}

func readValueHead(call *device.Call, w *transformer.Weights, states *device.Buffer) valueHead {
	return valueHead{
		config: w.Config, norm: call.Read(w.Norm.Buffers[0]), states: call.Read(states),
		weight: call.Read(w.Value.Buffers[0]), bias: call.Read(w.Value.Buffers[1]),
	}
}

// values is float32 throughout. So are the weight and the bias that it returns, and so their gradients.
func (h valueHead) values() (values, weight, bias *Node) {
	weight, bias = ops.Widen(h.weight.Node), ops.Widen(h.bias.Node)
	normed := arch.Norm(h.config, h.states.Node, h.norm.Node)
	return Add(ReduceSum(Mul(normed, weight), 1), Reshape(bias)), weight, bias
}

func valueScore(l *worker, w *transformer.Weights, states *device.Buffer, _ []target) *device.Buffer {
	call := l.programs.Call("value score")
	h := readValueHead(call, w, states)
	return call.Eval(func(*Graph) *Node {
		values, _, _ := h.values()
		return values
	})
}

func valueBackward(opt *Optimiser, clip float64) teacher {
	return func(l *worker, w *transformer.Weights, states *device.Buffer, chunk []target) (dStates, measures *device.Buffer) {
		call := l.programs.Call("value backward")
		h := readValueHead(call, w, states)
		clips := l.numbers(call, float32(clip))
		weights := column(l, call, chunk, weightOf)
		old := column(l, call, chunk, func(t target) float32 { return t.OldValue })
		returns := column(l, call, chunk, func(t target) float32 { return t.Return })
		headTotals := call.UpdateAll(opt.Gradient(w.Value))
		var normTotal device.Updated
		if w.Adapters == nil {
			normTotal = call.Update(opt.Gradient(w.Norm)[0])
		}
		results := call.Run(func(*Graph) []*Node {
			values, weight, bias := h.values()
			clip := Reshape(clips.Node)
			losses := kernels.ValueLoss(values, old.Node, returns.Node, clip)
			gradients := Gradient(ReduceAllSum(Mul(losses, weights.Node)), h.states.Node, weight, bias, h.norm.Node)
			addTo(headTotals[0], gradients[1])
			addTo(headTotals[1], gradients[2])
			if w.Adapters == nil {
				addTo(normTotal, gradients[3])
			}
			none, clipped := ZerosLike(losses), ops.Widen(kernels.IsValueClipped(values, old.Node, returns.Node, clip))
			return []*Node{gradients[0], stackMeasures(values, none, none, clipped, losses)}
		})
		return results[0], results[1]
	}
}
