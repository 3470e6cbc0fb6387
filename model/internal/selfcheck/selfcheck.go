// Package selfcheck compares a device's own kernels with their portable versions, on random numbers.
package selfcheck

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
)

// Heads is the shape of a model's attention.
type Heads struct{ Count, KVCount, Dim int }

// functions are those that are compared. Tests put faulty ones in their place.
type functions struct {
	linear func(x, weight *Node) *Node
	tree   func(q, k, v, visible, ends *Node) *Node
	paged  func(q, k, v *Node, cache ops.Cache, at ops.Pages) (*Node, ops.Cache)
	paths  func(q, k, v *Node, paths ops.Paths) *Node
	texts  func(q, k, v *Node, texts ops.Texts) *Node
}

var own = functions{ops.Linear, ops.TreeAttention, ops.PagedAttention, ops.PathAttention, ops.TextAttention}

// A Use says which kernels a model calls.
type Use int

// The uses.
const (
	ForLanguage Use = iota // sampling and training
	ForEncoding
)

const (
	page, context = 64, 256
	// tolerance, in relative L2, is several times the rounding of bfloat16, and far below what a wrong mask gives.
	tolerance = 0.03
)

// Compare runs the kernels in bfloat16 and their portable versions in float32, and names the first work in which they differ.
func Compare(d *device.Device, k device.Kernels, h Heads, use Use) error {
	return compare(d, k, own, h, use)
}

func compare(d *device.Device, k device.Kernels, tested functions, h Heads, use Use) (err error) {
	defer device.Catch(&err)
	c := comparison{tested: tested, kernels: d.Programs(k), portable: d.Programs(device.Kernels{}), random: rand.New(rand.NewPCG(1, 2))}
	c.product()
	if use == ForEncoding {
		c.texts(h, false)
		c.texts(h, true)
		return nil
	}
	c.pages("decoding", h, []int32{1, 1, 1})
	c.pages("prefill", h, []int32{128, 77, 128})
	c.trees(h, fork())
	// The tuned kernels attend in float32, and a start on a CPU should be quick.
	if !k.IsTuned() {
		for _, hard := range hardForests() {
			c.trees(h, hard)
		}
	}
	return nil
}

type comparison struct {
	tested            functions
	kernels, portable *device.Programs
	random            *rand.Rand
}

func (c comparison) noise(dims ...int) *device.Buffer {
	values := make([]float32, shapes.Make(dtypes.Float32, dims...).Size())
	for i := range values {
		values[i] = float32(c.random.NormFloat64())
	}
	return device.Upload(c.portable.Device, values, dims...)
}

// A work builds the results to compare, from numbers in the type that it is to compute in.
type work func(f functions, g *Graph, numbers []*Node) []*Node

// check frees the numbers.
func (c comparison) check(name string, numbers []*device.Buffer, build work) {
	defer device.Free(numbers...)
	run := func(programs *device.Programs, f functions, dtype dtypes.DType) []*device.Buffer {
		call := programs.Call("check " + name)
		inputs := call.ReadAll(numbers)
		return call.Run(func(g *Graph) []*Node {
			return convert(build(f, g, convert(inputs.Nodes(), dtype)), dtypes.Float32)
		})
	}
	got := run(c.kernels, c.tested, dtypes.BFloat16)
	defer device.Free(got...)
	want := run(c.portable, own, dtypes.Float32)
	defer device.Free(want...)
	for i := range want {
		switch off := distance(device.Download[float32](got[i]), device.Download[float32](want[i])); {
		case math.IsNaN(off) || math.IsInf(off, 0):
			panic(fmt.Errorf("in %s the result is not finite", name))
		case off > tolerance:
			panic(fmt.Errorf("in %s the result differs from the portable one by %.0f%%", name, math.Ceil(100*off)))
		}
	}
}

func convert(nodes []*Node, dtype dtypes.DType) (converted []*Node) {
	for _, n := range nodes {
		converted = append(converted, ConvertDType(n, dtype))
	}
	return converted
}

func distance(got, want []float32) float64 {
	var difference, size float64
	for i, value := range want {
		difference += math.Pow(float64(got[i]-value), 2)
		size += math.Pow(float64(value), 2)
	}
	if difference == 0 { // as on a device that is only described, where all is zero
		return 0
	}
	return math.Sqrt(difference / size)
}

// withGradients returns a result, and the gradients that it passes from its own to some inputs.
func withGradients(result, gradient *Node, inputs []*Node) []*Node {
	return append(Gradient(ReduceAllSum(Mul(ops.Widen(result), ops.Widen(gradient))), inputs...), result)
}

func (c comparison) product() {
	const tokens, out = 77, 141 // neither fills its last tile
	// Only a weight whose rows are whole tiles is read where it lies.
	for _, in := range []int{203, 256} {
		numbers := []*device.Buffer{c.noise(tokens, in), c.noise(out, in), c.noise(tokens, out)}
		c.check("a product", numbers, func(f functions, _ *Graph, x []*Node) []*Node {
			return withGradients(f.linear(x[0], x[1]), x[2], x[:2])
		})
	}
}

// pages attends from three rows of uneven length, whose pages are out of order. The first has no past.
// As in a real cache, rows share a page, and the pages are fewer than the tables' entries.
func (c comparison) pages(name string, h Heads, counts []int32) {
	const pages = 10
	tables := [][]int32{{9, 2, 0, 0}, {5, 7, 1, 0}, {5, 3, 8, 4}}
	room := int(counts[0])
	starts, tokens := []int32{0, 101, context - counts[2]}, len(counts)*room
	numbers := []*device.Buffer{
		c.noise(tokens, h.Count, h.Dim), c.noise(tokens, h.KVCount, h.Dim), c.noise(tokens, h.KVCount, h.Dim),
		c.noise(pages, page, h.KVCount, h.Dim), c.noise(pages, page, h.KVCount, h.Dim),
	}
	c.check(name, numbers, func(f functions, g *Graph, x []*Node) (byRow []*Node) {
		at := ops.Pages{Tables: Const(g, tables), Starts: Const(g, starts), Counts: Const(g, counts)}
		mixed, _ := f.paged(x[0], x[1], x[2], ops.Cache{Keys: x[3], Values: x[4]}, at)
		for row, count := range counts { // or the shortest row would outweigh the others
			byRow = append(byRow, Slice(mixed, AxisRange(row*room, row*room+int(count))))
		}
		return byRow
	})
}

// texts attends within three, of which only the last is padded, so that they lie alike in rows and end to end.
func (c comparison) texts(h Heads, isCausal bool) {
	const room, shortest = 192, 37
	numbers := []*device.Buffer{c.noise(3*room, h.Count, h.Dim), c.noise(3*room, h.KVCount, h.Dim), c.noise(3*room, h.KVCount, h.Dim)}
	c.check(fmt.Sprint("encoding, with a causal mask: ", isCausal), numbers, func(f functions, g *Graph, x []*Node) []*Node {
		mixed := f.texts(x[0], x[1], x[2], ops.Texts{Lengths: Const(g, []int32{room, room, shortest}), IsCausal: isCausal})
		return []*Node{Slice(mixed, AxisRange(0, 2*room)), Slice(mixed, AxisRange(2*room, 2*room+shortest))}
	})
}
