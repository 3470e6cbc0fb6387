package device

import (
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device/plugin"
)

func openCPU(t *testing.T) (*Device, *Programs) {
	t.Helper()
	d, err := Open(t.Context(), plugin.CPU, false, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(d.Close)
	return d, d.Programs()
}

func overwrite(in *Arguments) []*graph.Node {
	return []*graph.Node{Overwrite(in.Next(), in.Next(), in.Next())}
}

func TestOverwriteIsExactAndInPlace(t *testing.T) {
	d, programs := openCPU(t)
	nan := float32(math.NaN())
	array := Upload(d, []float32{1, 1, nan, nan, 3, 3}, 3, 2)
	before := array.Address()
	programs.Run("write", []*Buffer{array}, []*Buffer{Upload(d, []int32{1, 3}, 2, 1).Once(), Upload(d, []float32{7, 8, 5, 5}, 2, 2).Once()}, overwrite)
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
	sum := programs.Eval("triangle", []*Buffer{Upload(d, []int32{1, 2}).Once()}, func(in *Arguments) *graph.Node {
		weights, zero := in.Next(), graph.Const(in.Graph, int32(0))
		final := While([]*graph.Node{zero, zero},
			func(s []*graph.Node) *graph.Node { return graph.LessThan(s[0], graph.AddScalar(zero, 5)) },
			func(outer []*graph.Node) []*graph.Node {
				inner := While([]*graph.Node{zero, outer[1]},
					func(s []*graph.Node) *graph.Node { return graph.LessThan(s[0], outer[0]) },
					func(s []*graph.Node) []*graph.Node {
						return []*graph.Node{graph.AddScalar(s[0], 1), graph.ReduceAllSum(graph.Add(weights, graph.Mul(s[1], graph.SubScalar(weights, 1))))}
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
		programs.Run("increment", []*Buffer{counter}, nil, func(in *Arguments) []*graph.Node { return []*graph.Node{graph.AddScalar(in.Next(), 1)} })
	}
	programs.Rehearse(increment)
	increment()
	if got := Take[int32](counter)[0]; got != 5 || d.Usage().Compiled != 1 {
		t.Errorf("counted to %d with %d programs", got, d.Usage().Compiled)
	}
}

func TestADescribedDeviceGivesTextWithNoPlugin(t *testing.T) {
	var sources []Call
	d := Describe(1, func(s Call) { sources = append(sources, s) })[0]
	cache := d.UploadBytes(nil, shapes.Make(dtypes.Float32, 1<<30, 2))
	d.Programs().Run("write", []*Buffer{cache}, []*Buffer{Upload(d, []int32{1}, 1, 1), Upload(d, []float32{7, 8}, 1, 2)}, overwrite)
	if len(sources) != 1 || sources[0].InPlaceBytes != 8<<30 || !strings.Contains(string(sources[0].StableHLO), "tf.aliasing_output = 0") {
		t.Errorf("got %s", sources[0].StableHLO)
	}
}

func TestCatchTakesFailuresAndNotBugs(t *testing.T) {
	d, programs := openCPU(t)
	try := func(body func(*Arguments) *graph.Node) (err error) {
		defer Catch(&err)
		programs.Eval("broken", []*Buffer{Upload(d, []int32{1, 2, 3}).Once()}, body)
		return nil
	}
	if err := try(func(in *Arguments) *graph.Node { return graph.Reshape(in.Next(), 2) }); err == nil {
		t.Error("a wrong shape gave no error")
	}
	defer func() {
		if recover() == nil {
			t.Error("an index out of range was passed off as an error")
		}
	}()
	_ = try(func(in *Arguments) *graph.Node { return in.Take(2)[0] })
}
