package device

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
)

func openCPU(t *testing.T) (*Device, *Programs) {
	t.Helper()
	d, err := Open(t.Context(), plugin.CPU)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d, d.Programs(Kernels{})
}

func overwrite(programs *Programs, array, indices, updates *Buffer) {
	call := programs.Call("write")
	from, into, at := call.Read(updates.Once()), call.Update(array), call.Read(indices.Once())
	call.Do(func() { into.Set(Overwrite(into.Node, at.Node, from.Node)) })
}

func TestOverwriteIsExactAndInPlace(t *testing.T) {
	d, programs := openCPU(t)
	nan := float32(math.NaN())
	array := Upload(d, []float32{1, 1, nan, nan, 3, 3}, 3, 2)
	before := array.Address()
	overwrite(programs, array, Upload(d, []int32{1, 3}, 2, 1), Upload(d, []float32{7, 8, 5, 5}, 2, 2))
	if array.Address() != before {
		t.Error("the array moved")
	}
	if got := Take[float32](array); !slices.Equal(got, []float32{1, 1, 7, 8, 3, 3}) {
		t.Errorf("got %v", got)
	}
	if usage := d.Usage(); usage.Buffers != 0 || usage.Bytes != 0 {
		t.Errorf("left %+v", usage)
	}
}

func TestLoopsNestAndSeeOuterValues(t *testing.T) {
	d, programs := openCPU(t)
	call := programs.Call("triangle")
	input := call.Read(Upload(d, []int32{1, 2}).Once())
	sum := call.Eval(func(g *graph.Graph) *graph.Node {
		weights, zero := input.Node, graph.Const(g, int32(0))
		final := While([]*graph.Node{zero, zero},
			func(s []*graph.Node) *graph.Node { return graph.LessThan(s[0], graph.AddScalar(zero, 5)) },
			func(outer []*graph.Node) []*graph.Node {
				inner := While([]*graph.Node{zero, outer[1]},
					func(s []*graph.Node) *graph.Node { return graph.LessThan(s[0], outer[0]) },
					func(s []*graph.Node) []*graph.Node {
						terms := graph.Add(weights, graph.Mul(s[1], graph.SubScalar(weights, 1)))
						return []*graph.Node{graph.AddScalar(s[0], 1), graph.ReduceAllSum(terms)}
					})
				return []*graph.Node{graph.AddScalar(outer[0], 1), inner[1]}
			})
		return graph.AddScalar(final[1], 1)
	})
	if got := Take[int32](sum)[0]; got != 3*(0+1+2+3+4)+1 {
		t.Errorf("got %d", got)
	}
}

func TestRehearsalCompilesAndChangesNothing(t *testing.T) {
	d, programs := openCPU(t)
	counter := Upload(d, []int32{4})
	increment := func() {
		call := programs.Call("increment")
		count := call.Update(counter)
		call.Do(func() { count.Set(graph.AddScalar(count.Node, 1)) })
	}
	programs.Rehearse(increment)
	increment()
	if got := Take[int32](counter)[0]; got != 5 || d.Usage().Compiled != 1 {
		t.Errorf("counted to %d with %d programs", got, d.Usage().Compiled)
	}
}

func TestADescribedDeviceGivesTextWithNoPlugin(t *testing.T) {
	var sources []Launch
	d := Describe(1, func(s Launch) { sources = append(sources, s) })[0]
	cache := d.UploadBytes(nil, shapes.Make(dtypes.Float32, 1<<30, 2))
	overwrite(d.Programs(Kernels{}), cache, Upload(d, []int32{1}, 1, 1), Upload(d, []float32{7, 8}, 1, 2))
	if len(sources) != 1 || sources[0].InPlaceBytes != 8<<30 || !strings.Contains(string(sources[0].StableHLO), "tf.aliasing_output = 0") {
		t.Errorf("got %s", sources[0].StableHLO)
	}
}

func TestCatchTakesFailuresAndNotBugs(t *testing.T) {
	d, programs := openCPU(t)
	try := func(body func(Inputs) *graph.Node) (err error) {
		defer Catch(&err)
		call := programs.Call("broken")
		inputs := call.ReadAll([]*Buffer{Upload(d, []int32{1, 2, 3}).Once()})
		call.Eval(func(*graph.Graph) *graph.Node { return body(inputs) })
		return nil
	}
	if err := try(func(in Inputs) *graph.Node { return graph.Reshape(in[0].Node, 2) }); err == nil {
		t.Error("a wrong shape gave no error")
	}
	defer func() {
		if recover() == nil {
			t.Error("an index out of range was passed off as an error")
		}
	}()
	_ = try(func(in Inputs) *graph.Node { return in[1].Node })
}

func TestAProgramThatFailsLaterIsHeardOfWhenItsResultIsAwaited(t *testing.T) {
	d, _ := openCPU(t)
	programs := d.Programs(Kernels{CPU: cpu.AVX2})
	for name, await := range map[string]func(*Buffer){
		"a download": func(b *Buffer) { Download[float32](b) },
		"Wait":       func(b *Buffer) { Wait(b) },
	} {
		err := func() (err error) {
			defer Catch(&err)
			call := programs.Call("unknown kernel")
			x := call.Read(Upload(d, make([]float32, 1<<20)).Once())
			failed := call.Eval(func(*graph.Graph) *graph.Node {
				return Tuned{Name: "unknown", Inputs: []*graph.Node{x.Node}, Results: []shapes.Shape{x.Node.Shape()}}.Build()[0]
			})
			call = programs.Call("after it")
			y := call.Read(failed.Once())
			result := call.Eval(func(*graph.Graph) *graph.Node { return graph.Neg(y.Node) })
			defer Free(result)
			await(result)
			return nil
		}()
		if err == nil || !strings.Contains(err.Error(), "no such tuned kernel") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}
