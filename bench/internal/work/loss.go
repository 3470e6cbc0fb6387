package work

import (
	"context"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/lm"
)

// A LossForm varies the loss. The zero form is GRPO's, as in training: with logits for trained
// positions only, a chunk at a time.
type LossForm struct {
	Plain  bool // logits for every position, and a mask
	Critic bool // a value head and its clipped loss too
}

// PrepareLoss is Prepare for the loss and its gradient for the states and the head.
func (j Job) PrepareLoss(ctx context.Context, form LossForm) (run func() error, release func(), err error) {
	d, err := device.Open(ctx, plugin.Kind(j.Device))
	if err != nil {
		return nil, nil, err
	}
	defer device.Catch(&err)
	l := j.Loss
	rows, tuned := 256, device.Kernels{CPU: cpu.Fastest()} // the learner's chunks
	if d.Kind == plugin.CUDA {
		rows, tuned = 1024, device.Kernels{}
	}
	trained := l.Positions / 4
	calls := trained / rows
	if form.Plain {
		rows, calls = l.Positions, 1
	}

	programs := d.Programs(tuned)
	noise := func(dtype dtypes.DType, dims ...int) *device.Buffer {
		return programs.Call("noise " + shapes.Make(dtype, dims...).String()).Eval(func(g *Graph) *Node {
			return ConvertDType(MulScalar(Sin(IotaFull(g, shapes.Make(dtypes.Float32, dims...))), 0.05), dtype)
		})
	}
	weights := slices.Concat(slices.Repeat([]float32{1 / float32(trained)}, trained), make([]float32, l.Positions-trained))
	arrays := lossArrays{
		head: noise(j.DType(), l.Vocabulary, l.Width), dHead: programs.Zeros(shapes.Make(dtypes.Float32, l.Vocabulary, l.Width)),
		states: noise(dtypes.Float32, rows, l.Width), tokens: device.Upload(d, Tokens(1, rows, l.Vocabulary)),
		weights:      device.Upload(d, weights[:rows]),
		coefficients: device.Upload(d, kernels.Coefficients(lossObjective)),
		valueHead:    noise(dtypes.Float32, 1, l.Width), numbers: noise(dtypes.Float32, rows),
	}
	programs.Rehearse(func() { arrays.run(programs, form) })
	device.Wait(arrays.all()...)
	run = func() (err error) {
		defer device.Catch(&err)
		for range calls {
			arrays.run(programs, form)
		}
		device.Wait(arrays.dHead)
		return nil
	}
	release = func() {
		device.Free(arrays.all()...)
		d.Close()
	}
	return run, release, nil
}

var lossObjective = lm.Objective{ClipLow: 0.2, ClipHigh: 0.2, KL: 0.001, KLEstimator: lm.K3}

type lossArrays struct {
	head, dHead, states, tokens, weights, coefficients, valueHead *device.Buffer
	numbers                                                       *device.Buffer // stand for advantages and old log-probabilities
}

func (a lossArrays) all() []*device.Buffer {
	return []*device.Buffer{a.head, a.dHead, a.states, a.tokens, a.weights, a.coefficients, a.valueHead, a.numbers}
}

func (a lossArrays) run(programs *device.Programs, form LossForm) {
	call := programs.Call("loss")
	head, dHead := call.Read(a.head), call.Update(a.dHead)
	states, tokens, weights := call.Read(a.states), call.Read(a.tokens), call.Read(a.weights)
	coefficients, valueHead, numbers := call.Read(a.coefficients), call.Read(a.valueHead), call.Read(a.numbers)
	results := call.Run(func(g *Graph) []*Node {
		logits, old := ops.SlicedLogits(states.Node, head.Node, a.head.Shape.Dim(0)), AddScalar(numbers.Node, -12)
		targets := kernels.Targets{OldLogProbs: old, ReferenceLogProbs: old, Advantages: numbers.Node}
		targets.LogProbs, targets.Entropy = ops.LogProbs(logits, tokens.Node, Const(g, float32(1)))
		loss := ReduceAllSum(Mul(kernels.Loss(targets, lossObjective, coefficients.Node).Total, weights.Node))
		dStates, total := ops.AddLogitsBackward(Gradient(loss, logits)[0], states.Node, head.Node, dHead.Node)
		dHead.Set(total)
		if !form.Critic {
			return []*Node{loss, dStates}
		}
		values := Reshape(ops.Linear(states.Node, valueHead.Node), -1)
		valueLoss := ReduceAllSum(Mul(kernels.ValueLoss(values, numbers.Node, Neg(numbers.Node), Const(g, float32(0.5))), weights.Node))
		return append(Gradient(valueLoss, states.Node, valueHead.Node), loss, dStates)
	})
	device.Free(results...)
}
