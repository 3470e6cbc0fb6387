package learner

import (
	"errors"
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/transformer"
)

// An Optimiser holds what training adds to a model's weights, and takes the steps.
type Optimiser struct {
	States map[*transformer.Part]*State

	programs *device.Programs
	weights  *transformer.Weights
	rule     kernels.AdamW
	maxNorm  float64
	steps    int
}

// State is one part's tensors, joined into float32 vectors. Steps are taken on Master,
// where they are not lost to rounding, and the model's weights are copies of it.
type State struct{ Master, Gradient, Mean, MeanSquare *device.Buffer }

// NewOptimiser starts to train w, whose trained parts it reads from source in full precision.
// A gradient longer than maxNorm is scaled down to it, unless that is 0.
func NewOptimiser(d *device.Device, w *transformer.Weights, source transformer.Source, rule kernels.AdamW, maxNorm float64) *Optimiser {
	o := &Optimiser{States: map[*transformer.Part]*State{}, programs: d.Programs(), weights: w, rule: rule, maxNorm: maxNorm}
	for _, part := range w.Trained() {
		master := o.join(part, source)
		zeros := func() *device.Buffer { return o.programs.Zeros(master.Shape) }
		o.States[part] = &State{master, zeros(), zeros(), zeros()}
	}
	return o
}

func (o *Optimiser) join(part *transformer.Part, source transformer.Source) *device.Buffer {
	var tensors []*device.Buffer
	for _, spec := range transformer.Specs(part) {
		tensors = append(tensors, source(spec).Once())
	}
	return o.programs.Eval("join", tensors, func(in *device.Arguments) *Node { return flatten(in.Take(len(tensors))) })
}

// Step applies and clears the gradient, and returns its norm before clipping.
func (o *Optimiser) Step(learningRate float64) float64 {
	norm := o.gradientNorm()
	if math.IsNaN(norm) || math.IsInf(norm, 0) {
		panic(errors.New("the gradient is not finite, so the weights were left as they were"))
	}
	scale := 1.0
	if o.maxNorm > 0 {
		scale = min(1, o.maxNorm/(norm+1e-6))
	}
	o.steps++
	o.apply(o.rule.Coefficients(o.steps, learningRate, scale))
	return norm
}

func (o *Optimiser) gradientNorm() float64 {
	sum := 0.0
	for _, part := range o.weights.Trained() {
		square := o.programs.Eval("gradient norm", []*device.Buffer{o.States[part].Gradient}, func(in *device.Arguments) *Node {
			return ReduceAllSum(Square(in.Next()))
		})
		sum += float64(device.Take[float32](square)[0])
	}
	return math.Sqrt(sum)
}

func (o *Optimiser) apply(coefficients []float32) {
	uploaded := device.Upload(o.programs.Device, coefficients)
	defer device.Free(uploaded)
	for _, part := range o.weights.Trained() {
		s := o.States[part]
		updated := slices.Concat([]*device.Buffer{s.Master, s.Mean, s.MeanSquare}, part.Buffers)
		o.programs.Run("optimiser step", updated, []*device.Buffer{s.Gradient, uploaded}, func(in *device.Arguments) []*Node {
			master, mean, meanSquare, tensors := in.Next(), in.Next(), in.Next(), in.Take(len(part.Buffers))
			master, mean, meanSquare = kernels.AdamWStep(master, mean, meanSquare, in.Next(), in.Next())
			outputs, start := []*Node{master, mean, meanSquare}, 0
			for _, old := range tensors {
				end := start + old.Shape().Size()
				outputs = append(outputs, Reshape(ConvertDType(Slice(master, AxisRange(start, end)), old.DType()), old.Shape().Dimensions...))
				start = end
			}
			return outputs
		})
	}
	o.ClearGradient()
}

// ClearGradient discards what has been accumulated.
func (o *Optimiser) ClearGradient() {
	for _, part := range o.weights.Trained() {
		o.programs.Run("clear gradient", []*device.Buffer{o.States[part].Gradient}, nil, func(in *device.Arguments) []*Node {
			return []*Node{BroadcastToShape(ScalarZero(in.Graph, dtypes.Float32), in.Next().Shape())}
		})
	}
}

func (o *Optimiser) warmUp() {
	o.programs.Rehearse(func() {
		o.gradientNorm()
		o.apply(o.rule.Coefficients(1, 0, 1))
	})
}

// Free releases the optimiser's state, but not the model's weights.
func (o *Optimiser) Free() {
	for _, s := range o.States {
		device.Free(s.Master, s.Gradient, s.Mean, s.MeanSquare)
	}
}
