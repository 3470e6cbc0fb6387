package ops

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
)

var sharedDevice = sync.OnceValues(func() (*device.Device, error) { return device.Open(context.Background(), plugin.CPU) })

// A bench builds graphs with one set of kernels. Every bench draws the same noise.
type bench struct {
	*testing.T
	programs *device.Programs
	random   *rand.Rand
}

func newBench(t *testing.T, set cpu.Set) bench {
	d, err := sharedDevice()
	if err != nil {
		t.Fatal(err)
	}
	return bench{t, d.Programs(device.Kernels{CPU: set}), rand.New(rand.NewPCG(3, 4))}
}

func (b bench) noise(g *Graph, dims ...int) *Node {
	values := make([]float32, floats(dims...).Size())
	for i := range values {
		values[i] = float32(b.random.NormFloat64())
	}
	return Reshape(Const(g, values), dims...)
}

func (b bench) compute(name string, body device.Body) (results [][]float32) {
	for _, result := range b.programs.Call(name).Run(body) {
		results = append(results, device.Take[float32](result))
	}
	return results
}

// compare holds every number to a tolerance, as a share of the largest in its array.
func (b bench) compare(name string, got, want [][]float32, tolerance float64) {
	for i := range want {
		var worst, largest float64
		for j, value := range want[i] {
			worst, largest = max(worst, math.Abs(float64(got[i][j]-value))), max(largest, math.Abs(float64(value)))
		}
		if len(got[i]) != len(want[i]) || !(worst/largest <= tolerance) {
			b.Errorf("%s on %s: result %d is off by %g, where the largest number is %g", name, b.programs.Kernels.CPU, i, worst, largest)
		}
	}
}

// agree fails unless each pair of arrays that build returns is equal.
func (b bench) agree(name string, build func(g *Graph) (got, want []*Node)) {
	both := b.compute(name, func(g *Graph) []*Node {
		got, want := build(g)
		return append(got, want...)
	})
	b.compare(name, both[:len(both)/2], both[len(both)/2:], 2e-5)
}

// withGradients returns y, and its gradients for some inputs under random weights.
func (b bench) withGradients(y *Node, inputs ...*Node) (results []*Node) {
	weights := b.noise(y.Graph(), y.Shape().Dimensions...)
	for _, result := range append(Gradient(ReduceAllSum(Mul(Widen(y), weights)), inputs...), y) {
		results = append(results, Widen(result))
	}
	return results
}

// No size here is a multiple of a vector.
func TestTunedKernelsMatchThePortableVersions(t *testing.T) {
	narrow := func(x *Node) *Node { return ConvertDType(x, dtypes.BFloat16) }
	for name, c := range map[string]struct {
		tolerance float64
		build     func(b bench, g *Graph) []*Node
	}{
		"products": {2e-5, func(b bench, g *Graph) (results []*Node) {
			for _, tokens := range []int{1, 5, 101} {
				x, weight := b.noise(g, tokens, 75), b.noise(g, 133, 75)
				results = append(results, b.withGradients(Linear(x, weight), x, weight)...)
			}
			return results
		}},
		"a product in bfloat16": {0.02, func(b bench, g *Graph) []*Node {
			x, weight := b.noise(g, 37, 75), narrow(b.noise(g, 133, 75))
			return b.withGradients(Linear(x, weight), x, weight)
		}},
		"gradients that are added": {2e-5, func(b bench, g *Graph) []*Node {
			x, first, norm, second := b.noise(g, 21, 19), b.noise(g, 35, 19), b.noise(g, 35), b.noise(g, 7, 35)
			loss := func() *Node { return ReduceAllSum(Square(Linear(RMSNorm(Linear(x, first), norm, 1e-6), second))) }
			large := func(dims ...int) *Node { return MulScalar(b.noise(g, dims...), 100) }
			dx, totals := AddGradients(loss, x, []*Node{first, norm, second}, []*Node{large(35, 19), large(35), large(7, 35)})
			return append(totals, dx)
		}},
		"a norm": {2e-5, func(b bench, g *Graph) []*Node {
			x, weight := b.noise(g, 23, 3, 43), b.noise(g, 43)
			return b.withGradients(RMSNorm(x, weight, 0.1), x, weight)
		}},
		"a rotation": {2e-5, func(b bench, g *Graph) []*Node {
			heads := b.noise(g, 7, 3, 38)
			return b.withGradients(Rotate(heads, b.noise(g, 7, 38)), heads)
		}},
		"SwiGLU": {2e-5, func(b bench, g *Graph) []*Node {
			gate, up := MulScalar(b.noise(g, 9, 53), 5), b.noise(g, 9, 53)
			return b.withGradients(SwiGLU(gate, up), gate, up)
		}},
		"log-probabilities": {2e-5, func(b bench, g *Graph) []*Node {
			logits := MulScalar(b.noise(g, 3, 2501), 4)
			logProbs, entropy := LogProbs(logits, Const(g, []int32{0, 2500, 77}), Const(g, float32(0.7)))
			return b.withGradients(Stack([]*Node{logProbs, entropy}, 0), logits)
		}},
		"a sum of squares": {2e-5, func(b bench, g *Graph) []*Node {
			large := Sin(IotaFull(g, floats(3, 87391)))
			return []*Node{SumOfSquares(large, MulScalar(b.noise(g, 7, 5), 50))}
		}},
		"the masses of bins": {2e-5, func(b bench, g *Graph) []*Node {
			peaks, masses := BinMasses(b.noise(g, 3, 5, 41), Const(g, []float32{1, 0.3, 2}))
			return []*Node{peaks, masses}
		}},
		"copies of pages": {0, func(b bench, g *Graph) []*Node {
			return []*Node{Widen(CopyPages(narrow(b.noise(g, 5, 3, 7)), Const(g, []int32{1, 2, 0}), Const(g, []int32{2, 4, 5})))}
		}},
	} {
		on := func(b bench) [][]float32 { return b.compute(name, func(g *Graph) []*Node { return c.build(b, g) }) }
		want := on(newBench(t, cpu.Portable))
		for _, set := range cpu.Available()[1:] {
			b := newBench(t, set)
			b.compare(name, on(b), want, c.tolerance)
		}
	}
}

func TestTheHeadMatchesItsFormula(t *testing.T) {
	const rows, width, vocabulary, tokens = 3, 5, 21000, 20990 // three slices
	for _, set := range cpu.Available() {
		b := newBench(t, set)
		b.agree("head", func(g *Graph) (got, want []*Node) {
			states, head, total := b.noise(g, rows, width), b.noise(g, vocabulary, width), b.noise(g, vocabulary*width)
			dLogits, whole := DivScalar(b.noise(g, rows, vocabulary), 100), Einsum("rw,vw->rv", states, head)
			d := Gradient(ReduceAllSum(Mul(whole, dLogits)), states, head)
			dStates, sum := AddLogitsBackward(dLogits, states, head, total)
			logits := MaxScalar(SlicedLogits(states, head, tokens), -99)
			hidden := GrowRight(Slice(whole, AxisRange(), AxisRange(0, tokens)), 1, vocabulary-tokens, -99)
			return []*Node{logits, dStates, sum}, []*Node{hidden, d[0], Add(total, Reshape(d[1], -1))}
		})
	}
}
