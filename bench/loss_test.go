package bench

import (
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/lm"
)

// Qwen2.5-0.5B's head, on episodes of which a quarter is sampled and the rest retrieved.
const (
	vocabulary, tokenizerSize, width = 151936, 151665, 896
	positions, trained, chunk        = 2048, 512, 256
)

// BenchmarkLoss times the loss and its gradient for the states and the head. The plain form
// has logits for every position and a mask; the chunked one, as in training, has them for
// trained positions only, a chunk at a time. PPO adds a value head and its clipped loss.
func BenchmarkLoss(b *testing.B) {
	d, err := device.Open(b.Context(), plugin.Kind(deviceKind()), false, io.Discard)
	check(b, err)
	defer d.Close()
	programs := d.Programs()
	head := programs.Eval("narrow", []*device.Buffer{noise(d, vocabulary, width).Once()}, func(in *device.Arguments) *Node {
		if d.Kind == plugin.CUDA {
			return ConvertDType(in.Next(), dtypes.BFloat16)
		}
		return Identity(in.Next())
	})
	dHead := noise(d, vocabulary, width)
	defer device.Free(head, dHead)

	objective := lm.Objective{ClipLow: 0.2, ClipHigh: 0.28, DualClip: 3, Entropy: 0.001, KL: 0.001, KLEstimator: lm.K3}
	for _, method := range []string{"GRPO", "PPO"} {
		for _, form := range []struct {
			name        string
			rows, calls int
		}{{"chunked", chunk, trained / chunk}, {"plain", positions, 1}} {
			b.Run(method+"/"+form.name, func(b *testing.B) {
				weights := slices.Concat(slices.Repeat([]float32{1.0 / trained}, trained), make([]float32, positions-trained))
				read := []*device.Buffer{
					head, noise(d, form.rows, width), device.Upload(d, tokens(1, form.rows, tokenizerSize)),
					device.Upload(d, weights[:form.rows]), device.Upload(d, kernels.Coefficients(objective)), noise(d, 1, width),
					noise(d, form.rows), noise(d, form.rows), noise(d, form.rows), noise(d, form.rows), noise(d, form.rows),
				}
				defer device.Free(read[1:]...)
				call := func() {
					device.Free(programs.Run(method, []*device.Buffer{dHead}, read, lossAndGradient(objective, method == "PPO"))...)
				}
				call()
				for b.Loop() {
					for range form.calls {
						call()
					}
				}
				b.ReportMetric(float64(form.rows*vocabulary*4)/(1<<20), "MiB-of-logits")
			})
		}
	}
}

func lossAndGradient(o lm.Objective, withCritic bool) device.Body {
	return func(in *device.Arguments) []*Node {
		dHead, head, states, tokens, weights := in.Next(), in.Next(), in.Next(), in.Next(), in.Next()
		coefficients, valueHead, oldValues, returns := in.Next(), in.Next(), in.Next(), in.Next()
		logits := kernels.Logits(states, head, tokenizerSize)
		targets := kernels.Targets{OldLogProbs: in.Next(), ReferenceLogProbs: in.Next(), Advantages: in.Next()}
		targets.LogProbs, targets.Entropy = kernels.LogProbs(logits, tokens)
		loss := ReduceAllSum(Mul(kernels.Loss(targets, o, coefficients).Total, weights))
		dStates, dChunk := kernels.LogitsBackward(Gradient(loss, logits)[0], states, head)

		outputs := []*Node{Add(dHead, dChunk), loss, dStates}
		if withCritic {
			values := Reshape(kernels.Linear(states, valueHead), -1)
			valueLoss := ReduceAllSum(Mul(kernels.ValueLoss(values, oldValues, returns, Const(in.Graph, float32(0.5))), weights))
			outputs = append(outputs, Gradient(valueLoss, states, valueHead)...)
		}
		return outputs
	}
}

func noise(d *device.Device, dims ...int) *device.Buffer {
	size := 1
	for _, dim := range dims {
		size *= dim
	}
	values := make([]float32, size)
	for i := range values {
		values[i] = 0.1 * (rand.Float32() - 0.5)
	}
	return device.Upload(d, values, dims...)
}
