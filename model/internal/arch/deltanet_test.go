package arch

import (
	"math"
	"math/rand/v2"
	"testing"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/checkpoint"
)

// overPath returns a layer's result for one path of random tokens, and the gradients of its input and of every tensor.
func overPath(g *Graph, n deltaNet, tokens int) []*Node {
	random := rand.New(rand.NewPCG(1, 2))
	noise := func(spec checkpoint.Spec) *Node {
		values := make([]float32, spec.Size())
		for i := range values {
			values[i] = float32(random.NormFloat64() / 3)
		}
		return Reshape(Const(g, values), spec.Dims...)
	}
	inputs, t := []*Node{noise(checkpoint.Spec{Dims: []int{tokens, n.c.Width}})}, Tensors{ByName: map[string]*Node{}}
	for _, spec := range n.Tensors() {
		t.ByName[spec.Name] = noise(spec)
		inputs = append(inputs, t.ByName[spec.Name])
	}
	places := make([]int32, tokens)
	for i := range places {
		places[i] = int32(i)
	}
	all := Const(g, places)
	chunks := ops.Chunks{Tokens: Reshape(all, 1, -1), Parents: Const(g, []int32{-1}), Places: all, Count: Const(g, []int32{1})}
	y := n.OverTree(t, inputs[0], Tree{Parents: AddScalar(all, -1), Chunks: chunks})
	return append(Gradient(ReduceAllSum(Square(y)), inputs...), y)
}

// Only a very long pack takes a few heads at a time, so no fixture does.
func TestALayerThatTakesAFewHeadsAtATimeGivesTheSame(t *testing.T) {
	d, err := device.Open(t.Context(), plugin.CPU)
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	sizes := checkpoint.DeltaNet{KeyHeads: 4, ValueHeads: 12, KeyDim: 8, ValueDim: 6, Taps: 4}
	whole := newDeltaNet(checkpoint.Config{Width: 16, MLPWidth: 16, NormEpsilon: 1e-6, DeltaNet: sizes})
	grouped := whole
	grouped.mostAtOnce = ChunkSize * whole.values() / 2
	if whole.headsAtOnce(ChunkSize) != 4 || grouped.headsAtOnce(ChunkSize) != 2 {
		t.Fatal("the two do not group their heads as the test means them to")
	}
	compute := func(n deltaNet) []*device.Buffer {
		call := d.Programs(device.Kernels{CPU: cpu.Fastest()}).Call("layer")
		return call.Run(func(g *Graph) []*Node { return overPath(g, n, ChunkSize) })
	}
	results := compute(grouped)
	for i, expected := range compute(whole) {
		var off, size float64
		got := device.Take[float32](results[i])
		for j, want := range device.Take[float32](expected) {
			off, size = math.Hypot(off, float64(got[j]-want)), math.Hypot(size, float64(want))
		}
		if !(off < 1e-4*size) {
			t.Errorf("result %d is off by %g, of %g", i, off, size)
		}
	}
}
