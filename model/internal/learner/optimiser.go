package learner

import (
	"fmt"
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Rule says how an Optimiser steps, and where it lives.
type Rule struct {
	kernels.AdamW
	MaxNorm   float64 // a longer gradient is scaled down to this, unless it is 0
	Offloaded bool    // a part's state is on the device only for its step
}

// An Optimiser holds what training adds to a model's weights, and takes the steps. Each device holds
// an equal share of all of it.
type Optimiser struct {
	team   *device.Team
	copies transformer.Copies
	ranks  []*device.Buffer // each device's own number

	parts  [][]*shard // of each trained part, by rank
	shards map[*transformer.Part]*shard
	rule   Rule
	steps  int
}

// A shard is one device's share of one part's tensors, joined into float32 vectors. Steps are taken on master, where
// they are not lost to rounding; float32 weights need none. A gradient exists only during an update.
type shard struct {
	part     *transformer.Part
	rank     int
	programs *device.Programs

	master, mean, meanSquare *device.Buffer
	// gradient is a vector like those. A device that is alone has an array for each tensor instead, which its products add to.
	gradient []*device.Buffer
	unsummed []*device.Buffer // on one of several devices: its own gradient of each tensor
}

// NewOptimiser starts to train the weights, whose trained parts it reads from source in full precision.
func NewOptimiser(team *device.Team, copies transformer.Copies, source transformer.Source, rule Rule) *Optimiser {
	o := &Optimiser{
		team: team, copies: copies, rule: rule,
		parts: make([][]*shard, len(copies[0].Trained())), shards: map[*transformer.Part]*shard{},
	}
	for rank, w := range copies {
		o.ranks = append(o.ranks, device.Upload(team.Group[rank], []int32{int32(rank)}))
		for i, part := range w.Trained() {
			o.shards[part] = &shard{part: part, rank: rank, programs: o.team.Members[rank]}
			o.parts[i] = append(o.parts[i], o.shards[part])
		}
	}
	o.eachShardShown("Preparing the optimiser", func(s *shard) {
		s.mean, s.meanSquare = o.zeros(s), o.zeros(s)
		if copies[0].DType() != dtypes.Float32 {
			s.master = o.read(s, source, "")
		}
		o.offloadIfAsked(s)
	})
	return o
}

// eachShard visits a device's shards in order, and the devices all at once.
func (o *Optimiser) eachShard(visit func(*shard)) {
	o.team.Each(func(rank int) {
		for _, shards := range o.parts {
			visit(shards[rank])
		}
	})
}

// eachShardShown is eachShard as a stage of progress.
func (o *Optimiser) eachShardShown(title string, visit func(*shard)) {
	stage := progress.Start(title, len(o.shards), "parts")
	defer stage.End()
	o.eachShard(func(s *shard) {
		visit(s)
		stage.Done()
	})
}

func (o *Optimiser) zeros(s *shard) *device.Buffer {
	return s.programs.Zeros(shapes.Make(dtypes.Float32, o.team.ShareSize(s.part.Size())))
}

// read returns a share of the tensors whose names are the part's after a prefix.
func (o *Optimiser) read(s *shard, source transformer.Source, prefix string) *device.Buffer {
	var tensors []*device.Buffer
	for _, spec := range transformer.Specs(s.part) {
		tensors = append(tensors, source(s.programs, spec.Prefixed(prefix)).Once())
	}
	call := s.programs.Call("join")
	inputs, rank := call.ReadAll(tensors), call.Read(o.ranks[s.rank])
	return call.Eval(func(*Graph) *Node { return o.team.Share(ops.Flatten(inputs.Nodes()...), rank.Node) })
}

// byRank returns one buffer of each device's shard.
func byRank(shards []*shard, pick func(*shard) *device.Buffer) (buffers []*device.Buffer) {
	for _, s := range shards {
		buffers = append(buffers, pick(s))
	}
	return buffers
}

// offloadIfAsked moves to the host a shard that is not needed until its next step, if the rule says so.
func (o *Optimiser) offloadIfAsked(s *shard) {
	if o.rule.Offloaded {
		s.programs.Device.Offload(s.master, s.mean, s.meanSquare)
	}
}

// Step applies and drops the gradient, and returns its norm before clipping.
func (o *Optimiser) Step(learningRate float64) float64 {
	norm := o.gradientNorm()
	if math.IsNaN(norm) || math.IsInf(norm, 0) {
		panic(fmt.Errorf("the gradient is %w, so the update was not applied", lm.ErrNotFinite))
	}
	scale := 1.0
	if o.rule.MaxNorm > 0 {
		scale = min(1, o.rule.MaxNorm/(norm+1e-6))
	}
	o.steps++
	o.apply(o.rule.Coefficients(o.steps, learningRate, scale))
	return norm
}

func (o *Optimiser) apply(coefficients []float32) {
	var uploaded []*device.Buffer
	defer func() { device.Free(uploaded...) }()
	for _, d := range o.team.Group {
		uploaded = append(uploaded, device.Upload(d, coefficients))
	}
	for _, shards := range o.parts {
		o.stepPart(shards, uploaded)
		o.team.Each(func(rank int) { o.offloadIfAsked(shards[rank]) })
	}
	o.DropGradient()
	// A failure belongs to this step, and so does the time.
	o.team.Each(func(rank int) { device.Wait(o.copies[rank].Buffers()...) })
}

// vectors returns the moments, and any master.
func (s *shard) vectors() []*device.Buffer {
	if s.master == nil {
		return []*device.Buffer{s.mean, s.meanSquare}
	}
	return []*device.Buffer{s.mean, s.meanSquare, s.master}
}

func (o *Optimiser) stepPart(shards []*shard, uploaded []*device.Buffer) {
	call := o.team.Call("optimiser step")
	var tensors, vectors device.Updates
	for i := range shards[0].part.Buffers {
		tensors = append(tensors, call.Update(byRank(shards, func(s *shard) *device.Buffer { return s.part.Buffers[i] })...))
	}
	for i := range shards[0].vectors() {
		vectors = append(vectors, call.Update(byRank(shards, func(s *shard) *device.Buffer { return s.vectors()[i] })...))
	}
	gradient := readByRank(call, shards, o.summed)
	coefficients, rank := call.Read(uploaded...), call.Read(o.ranks...)
	call.Do(func() {
		newTensors, newVectors := o.step(tensors.Nodes(), vectors.Nodes(), gradient.Nodes(), coefficients.Node, rank.Node)
		tensors.Set(newTensors)
		vectors.Set(newVectors)
	})
}

// step gathers the new tensors from every device's share.
func (o *Optimiser) step(tensors, vectors, gradient []*Node, coefficients, rank *Node) (newTensors, newVectors []*Node) {
	if len(o.copies) == 1 && device.KernelsOf(rank.Graph()).IsTuned() {
		return ops.TunedAdamW(tensors, gradient, vectors, coefficients)
	}
	old := o.team.Share(ops.Flatten(tensors...), rank)
	if len(vectors) == 3 {
		old = vectors[2]
	}
	master, mean, meanSquare := kernels.AdamWStep(old, vectors[0], vectors[1], ops.Flatten(gradient...), coefficients)
	return o.gather(master, tensors), []*Node{mean, meanSquare, master}[:len(vectors)]
}

// gather returns tensors like the given ones, from every device's share of their master. The few that are
// more precise than the rest come first, so only the start of each share need be sent in float32.
func (o *Optimiser) gather(share *Node, like []*Node) (tensors []*Node) {
	usual, precise := like[len(like)-1].DType(), 0
	for _, tensor := range like {
		if tensor.DType() != usual {
			precise += tensor.Shape().Size()
		}
	}
	wholes := map[dtypes.DType]*Node{usual: o.team.AllGather(ConvertDType(share, usual))}
	if precise > 0 {
		wholes[dtypes.Float32] = o.team.AllGather(Slice(share, AxisRange(0, min(precise, share.Shape().Size()))))
	}
	start := 0
	for _, tensor := range like {
		end := start + tensor.Shape().Size()
		tensors = append(tensors, ReshapeWithShape(Slice(wholes[tensor.DType()], AxisRange(start, end)), tensor.Shape()))
		start = end
	}
	return tensors
}

// rehearse compiles the step.
func (o *Optimiser) rehearse() {
	o.team.Rehearse(func() {
		o.gradientNorm()
		o.apply(o.rule.Coefficients(1, 0, 1))
	})
}

// Free releases the optimiser's state, but not the model's weights.
func (o *Optimiser) Free() {
	o.DropGradient()
	device.Free(o.ranks...)
	for _, s := range o.shards {
		device.Free(s.master, s.mean, s.meanSquare)
	}
}
