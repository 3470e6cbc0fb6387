package ops

import (
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// RMSNorm scales the last axis of x to unit root mean square, then by weight, in float32.
func RMSNorm(x, weight *Node, epsilon float64) *Node {
	x = Widen(x)
	if isTuned(x) {
		return tunedRMSNorm(x, weight, epsilon)
	}
	rootMeanSquare := Sqrt(AddScalar(ReduceAndKeep(Square(x), ReduceMean, -1), epsilon))
	return Mul(Mul(x, Reciprocal(rootMeanSquare)), ExpandLeftToRank(Widen(weight), x.Rank()))
}

func tunedRMSNorm(x, weight *Node, epsilon float64) *Node {
	const parts = 16 // of the rows, each of which sums the weight's gradient on its own
	width, numbers := x.Shape().Dim(-1), []float64{epsilon}
	if weight.Rank() != 1 || weight.Shape().Size() != width {
		panic(misfit("a norm", x, weight))
	}
	y := device.Tuned{Name: "rms_norm", Inputs: []*Node{x, weight}, Numbers: numbers, Results: []shapes.Shape{x.Shape()}}.Build()[0]
	return device.WithGradient(y, []*Node{x, weight}, func(dy *Node) []*Node {
		d := device.Tuned{
			Name: "rms_norm_backward", Inputs: []*Node{x, weight, dy}, Numbers: numbers,
			Results: []shapes.Shape{x.Shape(), floats(width), floats(parts, width)},
		}.Build()
		return []*Node{d[0], ConvertDType(d[1], weight.DType())}
	})
}

// Rotate turns heads, [tokens, heads, dim], by each token's cosines and then sines, [tokens, dim], in float32.
// Element i is paired with element i + dim/2. If the heads are wider than that, the rest of each passes through.
func Rotate(heads, rotations *Node) *Node {
	heads = Widen(heads)
	if dim := rotations.Shape().Dim(1); dim < heads.Shape().Dim(2) {
		part := func(span SliceAxisSpec) *Node { return Slice(heads, AxisRange(), AxisRange(), span) }
		return Concatenate([]*Node{Rotate(part(AxisRange(0, dim)), rotations), part(AxisRange(dim))}, 2)
	}
	if isTuned(heads) {
		return tunedRotate(heads, rotations)
	}
	halves, trig := Split(heads, 2, 2), Split(InsertAxes(rotations, 1), 2, 2)
	cos, sin := trig[0], trig[1]
	return Concatenate([]*Node{
		Sub(Mul(halves[0], cos), Mul(halves[1], sin)),
		Add(Mul(halves[1], cos), Mul(halves[0], sin)),
	}, 2)
}

func tunedRotate(heads, rotations *Node) *Node {
	if !rotations.Shape().Equal(floats(heads.Shape().Dim(0), heads.Shape().Dim(2))) {
		panic(misfit("a rotation", heads, rotations))
	}
	turn := func(x *Node, direction float64) []*Node {
		return device.Tuned{
			Name: "rotate", Inputs: []*Node{x, rotations}, Numbers: []float64{direction}, Results: []shapes.Shape{x.Shape()},
		}.Build()
	}
	return device.WithGradient(turn(heads, 1)[0], []*Node{heads}, func(dy *Node) []*Node { return turn(dy, -1) })
}

// SwiGLU returns silu(gate) ⊙ up, in float32.
func SwiGLU(gate, up *Node) *Node {
	gate, up = Widen(gate), Widen(up)
	if !isTuned(gate) {
		return Mul(Mul(gate, Sigmoid(gate)), up)
	}
	shape := gate.Shape()
	if !up.Shape().Equal(shape) {
		panic(misfit("SwiGLU", gate, up))
	}
	y := device.Tuned{Name: "swiglu", Inputs: []*Node{gate, up}, Results: []shapes.Shape{shape}}.Build()[0]
	return device.WithGradient(y, []*Node{gate, up}, func(dy *Node) []*Node {
		return device.Tuned{Name: "swiglu_backward", Inputs: []*Node{gate, up, dy}, Results: []shapes.Shape{shape, shape}}.Build()
	})
}

// TunedAdamW is kernels.AdamWStep in place, for tensors and their gradients. In the state they lie end to end, in float32
// vectors: the mean, the mean square and, if any tensor is bfloat16, their master.
func TunedAdamW(tensors, gradients, state []*Node, coefficients *Node) (newTensors, newState []*Node) {
	offset := 0
	for i, tensor := range tensors {
		step := device.Tuned{
			Name: "adamw", Inputs: append([]*Node{tensor, gradients[i], coefficients}, state...),
			Numbers: []float64{float64(offset), float64(len(state) - 2)},
			Results: []shapes.Shape{tensor.Shape()}, InPlace: map[int]int{0: 0},
		}
		for j, vector := range state {
			step.Results = append(step.Results, vector.Shape())
			step.InPlace[1+j] = 3 + j
		}
		results := step.Build()
		newTensors = append(newTensors, results[0])
		state = results[1:]
		offset += tensor.Shape().Size()
	}
	return newTensors, state
}
