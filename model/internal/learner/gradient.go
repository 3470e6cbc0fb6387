package learner

import (
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/transformer"
)

// Gradient returns the float32 arrays to which a device adds its gradient of a part's tensors.
func (o *Optimiser) Gradient(part *transformer.Part) []*device.Buffer {
	s := o.shards[part]
	if len(o.copies) == 1 {
		return o.summed(s)
	}
	if s.unsummed == nil {
		s.unsummed = s.zeroTensors()
	}
	return s.unsummed
}

func (o *Optimiser) summed(s *shard) []*device.Buffer {
	switch {
	case s.gradient != nil:
	case len(o.copies) == 1:
		s.gradient = s.zeroTensors()
	default:
		s.gradient = []*device.Buffer{o.zeros(s)}
	}
	return s.gradient
}

func (s *shard) zeroTensors() (tensors []*device.Buffer) {
	for _, spec := range s.part.Specs {
		tensors = append(tensors, s.programs.Zeros(shapes.Make(dtypes.Float32, spec.Dims...)))
	}
	return tensors
}

// readByRank declares a list of buffers that each device's shard has.
func readByRank(call *device.Call, shards []*shard, list func(*shard) []*device.Buffer) (inputs device.Inputs) {
	for i := range list(shards[0]) {
		inputs = append(inputs, call.Read(byRank(shards, func(s *shard) *device.Buffer { return list(s)[i] })...))
	}
	return inputs
}

// sumGradients moves what the devices have added to Gradient into their shares of the sum.
func (o *Optimiser) sumGradients() {
	for _, shards := range o.parts {
		if !slices.ContainsFunc(shards, func(s *shard) bool { return s.unsummed != nil }) {
			continue
		}
		call := o.team.Call("sum gradients")
		sum := call.Update(byRank(shards, func(s *shard) *device.Buffer { return o.summed(s)[0] })...)
		own := readByRank(call, shards, func(s *shard) []*device.Buffer { return o.Gradient(s.part) })
		call.Do(func() { sum.Set(Add(sum.Node, o.team.ReduceScatter(ops.Flatten(own.Nodes()...)))) })
		for _, s := range shards {
			device.Free(s.unsummed...)
			s.unsummed = nil
		}
	}
}

func (o *Optimiser) gradientNorm() float64 {
	squares := make([][]*device.Buffer, len(o.copies))
	defer func() { device.Free(slices.Concat(squares...)...) }()
	o.eachShard(func(s *shard) {
		call := s.programs.Call("gradient norm")
		arrays := call.ReadAll(o.summed(s))
		square := call.Eval(func(*Graph) *Node { return ops.SumOfSquares(arrays.Nodes()...) })
		squares[s.rank] = append(squares[s.rank], square)
	})
	total := 0.0
	for _, square := range slices.Concat(squares...) {
		total += float64(device.Download[float32](square)[0])
	}
	return math.Sqrt(total)
}

// DropGradient discards what has been accumulated, and gives its memory back.
func (o *Optimiser) DropGradient() {
	for _, s := range o.shards {
		device.Free(s.gradient...)
		device.Free(s.unsummed...)
		s.gradient, s.unsummed = nil, nil
	}
}
