package rates

import (
	"slices"
	"time"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/internal/forest"
)

// A Stopwatch times small programs on a device. It panics as package device does.
type Stopwatch struct {
	Programs *device.Programs
	DType    dtypes.DType  // of weights
	Patience time.Duration // spent on each figure
}

// MeasureCPU takes about five seconds, most of them for the products, since a shared machine's speed varies from one second to the next.
func MeasureCPU(d *device.Device, k device.Kernels, dtype dtypes.DType) (r Rates, err error) {
	defer device.Catch(&err)
	defer progress.Wait("Measuring this CPU").End()
	const beyondAnyCache = 256 << 20
	watch := func(dtype dtypes.DType, patience time.Duration) Stopwatch {
		return Stopwatch{d.Programs(k), dtype, patience}
	}
	r.Products = watch(dtype, 5*time.Second/2).Products(512, 1024, 2048)
	r.BlockAttention = watch(dtype, time.Second/4).BlockAttention(1024, 256, Heads{8, 2, 64})
	r.Call = watch(dtype, time.Second/20).Call(true)
	r.Memory = watch(dtypes.Float32, time.Second).Streaming(beyondAnyCache)
	r.Streaming = r.Memory
	if dtype != dtypes.Float32 {
		r.Streaming = watch(dtype, time.Second).Streaming(beyondAnyCache)
	}
	r.PathAttention = r.BlockAttention
	r.Recurrence = r.BlockAttention / 2
	r.Layer = r.Call
	r.Host, r.Link = r.Memory, r.Memory
	return r, nil
}

// Time returns the median seconds of work, which must end by waiting for the device. Its first run, which compiles, does not count.
func (s Stopwatch) Time(work func()) float64 {
	work()
	var seconds []float64
	for began := time.Now(); len(seconds) < 3 || time.Since(began) < s.Patience; {
		start := time.Now()
		work()
		seconds = append(seconds, time.Since(start).Seconds())
	}
	slices.Sort(seconds)
	return seconds[len(seconds)/2]
}

// Program returns the seconds of one run among several that are queued together. It frees the arguments.
func (s Stopwatch) Program(name string, arguments []*device.Buffer, body func(x []*Node) []*Node) float64 {
	defer device.Free(arguments...)
	const runs = 4
	return s.Time(func() {
		var results []*device.Buffer
		for range runs {
			device.Free(results...)
			call := s.Programs.Call(name)
			inputs := call.ReadAll(arguments)
			results = call.Run(func(*Graph) []*Node { return body(inputs.Nodes()) })
		}
		device.Wait(results...)
		device.Free(results...)
	}) / runs
}

// Noise returns numbers from −1 to 1. A GPU multiplies zeros faster than others.
func (s Stopwatch) Noise(dtype dtypes.DType, dims ...int) *device.Buffer {
	return s.Programs.Call("noise " + shapes.Make(dtype, dims...).String()).Eval(func(g *Graph) *Node {
		const period = 1021
		index := Mod(IotaFull(g, shapes.Make(dtypes.Int32, dims...)), Const(g, int32(period)))
		scattered := Mod(MulScalar(Mul(index, index), 389), Const(g, int32(period)))
		return ConvertDType(AddScalar(DivScalar(ops.Widen(scattered), period/2), -1), dtype)
	})
}

func (s Stopwatch) linear(tokens, in, out int) float64 {
	arguments := []*device.Buffer{s.Noise(s.DType, tokens, in), s.Noise(s.DType, out, in)}
	return s.Program("a product", arguments, func(x []*Node) []*Node { return []*Node{ops.Linear(x[0], x[1])} })
}

// Products returns the FLOP/s of a projection.
func (s Stopwatch) Products(tokens, in, out int) float64 {
	return 2 * float64(tokens*in*out) / s.linear(tokens, in, out)
}

// Streaming returns the bytes a second at which one token is multiplied by weights of this size.
func (s Stopwatch) Streaming(bytes int) float64 {
	const width = 2048
	return float64(bytes) / s.linear(1, width, bytes/width/s.DType.Size())
}

// Heads is the shape of attention.
type Heads struct{ Count, KVCount, Dim int }

// QKV returns queries, keys and values for some tokens.
func (s Stopwatch) QKV(tokens int, h Heads) []*device.Buffer {
	return []*device.Buffer{
		s.Noise(s.DType, tokens, h.Count, h.Dim), s.Noise(s.DType, tokens, h.KVCount, h.Dim), s.Noise(s.DType, tokens, h.KVCount, h.Dim),
	}
}

// BlockAttention returns the FLOP/s of the forward pass over one sequence, by the pairs that its blocks hold.
func (s Stopwatch) BlockAttention(tokens, block int, h Heads) float64 {
	var chain forest.Forest
	chain.Grow(-1, tokens)
	visible, ends := chain.Visibility(block, tokens)
	d, blocks := s.Programs.Device, tokens/block
	arguments := append(s.QKV(tokens, h), device.Upload(d, visible, blocks, tokens), device.Upload(d, ends, blocks, tokens))
	seconds := s.Program("attention", arguments, func(x []*Node) []*Node {
		return []*Node{ops.TreeAttention(x[0], x[1], x[2], x[3], x[4])}
	})
	return 4 * float64(h.Count*h.Dim) * float64(chain.BlockPairs(block)) / seconds
}

// Call returns the seconds of a program that does next to nothing, with or without a wait after each.
func (s Stopwatch) Call(isAwaited bool) float64 {
	const runs = 100
	counter := s.Programs.Zeros(shapes.Make(dtypes.Float32, 1))
	defer device.Free(counter)
	return s.Time(func() {
		for run := range runs {
			call := s.Programs.Call("count")
			x := call.Update(counter)
			call.Do(func() { x.Set(AddScalar(x.Node, 1)) })
			if isAwaited || run == runs-1 {
				device.Wait(counter)
			}
		}
	}) / runs
}
