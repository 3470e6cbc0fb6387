package learner

import (
	"fmt"
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Rule says how an Optimiser steps, and where it lives.
type Rule struct {
	kernels.AdamW
	MaxNorm float64 // a longer gradient is scaled down to this, unless it is 0
	Parked  bool    // a part's state is on the device only for its step
}

// An Optimiser holds what training adds to a model's weights, and takes the steps. Each device holds
// an equal share of all of it.
type Optimiser struct {
	team   *device.Team
	copies transformer.Copies
	ranks  []*device.Buffer // each device's own number

	parts  [][]*state // of each trained part, by rank
	states map[*transformer.Part]*state
	rule   Rule
	steps  int
}

// A state is one device's share of one part's tensors, joined into float32 vectors. Steps are taken on master, where
// they are not lost to rounding; float32 weights need none. A gradient exists only during an update.
type state struct {
	part     *transformer.Part
	rank     int
	programs *device.Programs

	master, mean, meanSquare, gradient *device.Buffer
	unsummed                           *device.Buffer // the device's own gradient of the whole part
}

// NewOptimiser starts to train the weights, whose trained parts it reads from source in full precision.
func NewOptimiser(devices device.Group, copies transformer.Copies, source transformer.Source, rule Rule) *Optimiser {
	o := &Optimiser{team: devices.Team(), copies: copies, parts: make([][]*state, len(copies[0].Trained())), states: map[*transformer.Part]*state{}, rule: rule}
	for rank, w := range copies {
		o.ranks = append(o.ranks, device.Upload(devices[rank], []int32{int32(rank)}))
		for i, part := range w.Trained() {
			o.states[part] = &state{part: part, rank: rank, programs: o.team.Members[rank]}
			o.parts[i] = append(o.parts[i], o.states[part])
		}
	}
	o.eachState(func(s *state) {
		if s.mean, s.meanSquare = o.zeros(s), o.zeros(s); copies[0].DType() != dtypes.Float32 {
			s.master = o.read(s, source, "")
		}
		o.rest(s)
	})
	return o
}

// eachState visits a device's states in order, and the devices all at once.
func (o *Optimiser) eachState(visit func(*state)) {
	o.team.Each(func(rank int) {
		for _, shares := range o.parts {
			visit(shares[rank])
		}
	})
}

func (o *Optimiser) zeros(s *state) *device.Buffer {
	return s.programs.Zeros(shapes.Make(dtypes.Float32, o.team.ShareSize(s.part.Size())))
}

// read returns a share of the tensors whose names are the part's after a prefix.
func (o *Optimiser) read(s *state, source transformer.Source, prefix string) *device.Buffer {
	var tensors []*device.Buffer
	for _, spec := range transformer.Specs(s.part) {
		spec.Name = prefix + spec.Name
		tensors = append(tensors, source(s.programs, spec).Once())
	}
	return s.programs.Eval("join", append(tensors, o.ranks[s.rank]), func(in *device.Arguments) *Node {
		return o.team.Share(flatten(in.Take(len(tensors))), in.Next())
	})
}

// rest parks a state that is not needed until its next step, if the rule says so.
func (o *Optimiser) rest(s *state) {
	if o.rule.Parked {
		s.programs.Device.Park(s.master, s.mean, s.meanSquare)
	}
}

// Gradient returns the vector to which a device adds its gradient of a part.
func (o *Optimiser) Gradient(part *transformer.Part) *device.Buffer {
	s := o.states[part]
	if len(o.copies) == 1 {
		return o.summed(s)
	}
	if s.unsummed == nil {
		s.unsummed = s.programs.Zeros(shapes.Make(dtypes.Float32, part.Size()))
	}
	return s.unsummed
}

func (o *Optimiser) summed(s *state) *device.Buffer {
	if s.gradient == nil {
		s.gradient = o.zeros(s)
	}
	return s.gradient
}

// sumGradients moves what the devices have added to Gradient into their shares of the sum.
func (o *Optimiser) sumGradients() {
	for _, shares := range o.parts {
		if !slices.ContainsFunc(shares, func(s *state) bool { return s.unsummed != nil }) {
			continue
		}
		o.team.Run("sum gradients", func(rank int) (updated, read []*device.Buffer) {
			s := shares[rank]
			return []*device.Buffer{o.summed(s)}, []*device.Buffer{o.Gradient(s.part).Once()}
		}, func(in *device.Arguments) []*Node {
			return []*Node{Add(in.Next(), o.team.ReduceScatter(in.Next()))}
		})
		for _, s := range shares {
			s.unsummed = nil
		}
	}
}

// Step applies and drops the gradient, and returns its norm before clipping.
func (o *Optimiser) Step(learningRate float64) float64 {
	norm := o.gradientNorm()
	if math.IsNaN(norm) || math.IsInf(norm, 0) {
		panic(fmt.Errorf("the gradient is %w, so the weights were left as they were", lm.ErrNotFinite))
	}
	scale := 1.0
	if o.rule.MaxNorm > 0 {
		scale = min(1, o.rule.MaxNorm/(norm+1e-6))
	}
	o.steps++
	o.apply(o.rule.Coefficients(o.steps, learningRate, scale))
	return norm
}

func (o *Optimiser) gradientNorm() float64 {
	sums := make([]float64, len(o.copies))
	o.eachState(func(s *state) {
		square := s.programs.Eval("gradient norm", []*device.Buffer{o.summed(s)}, func(in *device.Arguments) *Node {
			return ReduceAllSum(Square(in.Next()))
		})
		sums[s.rank] += float64(device.Take[float32](square)[0])
	})
	total := 0.0
	for _, sum := range sums {
		total += sum
	}
	return math.Sqrt(total)
}

func (o *Optimiser) apply(coefficients []float32) {
	var uploaded []*device.Buffer
	defer func() { device.Free(uploaded...) }()
	for _, d := range o.team.Group {
		uploaded = append(uploaded, device.Upload(d, coefficients))
	}
	for _, shares := range o.parts {
		o.team.Run("optimiser step", func(rank int) (updated, read []*device.Buffer) {
			s := shares[rank]
			return slices.Concat(s.part.Buffers, s.vectors()), []*device.Buffer{o.summed(s), uploaded[rank], o.ranks[rank]}
		}, func(in *device.Arguments) []*Node {
			return o.step(in.Take(len(shares[0].part.Buffers)), in.Take(len(shares[0].vectors())), in.Next(), in.Next(), in.Next())
		})
		o.team.Each(func(rank int) { o.rest(shares[rank]) })
	}
	o.DropGradient()
}

// vectors returns the moments, and any master.
func (s *state) vectors() []*device.Buffer {
	if s.master == nil {
		return []*device.Buffer{s.mean, s.meanSquare}
	}
	return []*device.Buffer{s.mean, s.meanSquare, s.master}
}

// step returns the new tensors, which are gathered from every device's share, then the new vectors.
func (o *Optimiser) step(tensors, vectors []*Node, gradient, coefficients, rank *Node) (outputs []*Node) {
	old := o.team.Share(flatten(tensors), rank)
	if len(vectors) == 3 {
		old = vectors[2]
	}
	master, mean, meanSquare := kernels.AdamWStep(old, vectors[0], vectors[1], gradient, coefficients)
	whole, start := o.team.AllGather(ConvertDType(master, tensors[0].DType())), 0
	for _, tensor := range tensors {
		end := start + tensor.Shape().Size()
		outputs = append(outputs, ReshapeWithShape(Slice(whole, AxisRange(start, end)), tensor.Shape()))
		start = end
	}
	return append(outputs, []*Node{mean, meanSquare, master}[:len(vectors)]...)
}

// DropGradient discards what has been accumulated, and gives its memory back.
func (o *Optimiser) DropGradient() {
	for _, s := range o.states {
		device.Free(s.gradient, s.unsummed)
		s.gradient, s.unsummed = nil, nil
	}
}

// warmUp compiles the step, and takes the memory of a gradient.
func (o *Optimiser) warmUp() {
	o.team.Rehearse(func() {
		o.gradientNorm()
		o.apply(o.rule.Coefficients(1, 0, 1))
	})
	o.eachState(func(s *state) { o.summed(s) })
}

// Free releases the optimiser's state, but not the model's weights.
func (o *Optimiser) Free() {
	o.DropGradient()
	device.Free(o.ranks...)
	for _, s := range o.states {
		device.Free(s.master, s.mean, s.meanSquare)
	}
}
