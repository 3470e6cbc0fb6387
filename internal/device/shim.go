package device

// This file reaches into GoMLX and go-xla for what their APIs lack, so that neither is
// forked. Each use is pinned by a test, which fails if a new version moves a field.

import (
	"reflect"
	"strings"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/go-xla/compute/xla"
	"github.com/gomlx/go-xla/pjrt"
	"github.com/gomlx/go-xla/stablehlo"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device/plugin"
)

// private returns a settable unexported field of the struct that owner points to.
func private(owner any, name string) reflect.Value {
	f := reflect.ValueOf(owner).Elem().FieldByName(name)
	return reflect.NewAt(f.Type(), f.Addr().UnsafePointer()).Elem()
}

func field[T any](owner any, name string) *T { return private(owner, name).Addr().Interface().(*T) }

func valueOf(n *graph.Node) **stablehlo.Value {
	return field[*stablehlo.Value](graph.InternalBackendOutputs(n)[0], "value")
}

func valuesOf(nodes []*graph.Node) []*stablehlo.Value {
	values := make([]*stablehlo.Value, len(nodes))
	for i, n := range nodes {
		values[i] = *valueOf(n)
	}
	return values
}

// nodeOf makes a value built with stablehlo part of the graph. It has no gradient.
func nodeOf(g *graph.Graph, value *stablehlo.Value) *graph.Node {
	n := graph.BroadcastToShape(graph.Const(g, shapes.CastAsDType(0, value.Shape().DType)), xla.ShapeFromXLA(value.Shape()))
	*valueOf(n) = value
	return n
}

func builderOf(g *graph.Graph) compute.Builder { return *field[compute.Builder](g, "builder") }

func mainOf(g *graph.Graph) *stablehlo.Function {
	return *field[*stablehlo.Function](builderOf(g).Main(), "fn")
}

// ownedBy returns the same value in a form that go-xla accepts within fn.
func ownedBy(fn *stablehlo.Function, value *stablehlo.Value) *stablehlo.Value {
	clone := *value
	*field[*stablehlo.Function](&clone, "fn") = fn
	return &clone
}

// forgetConstants keeps GoMLX from reusing a constant outside the closure that defines it.
func forgetConstants(g *graph.Graph) { private(g, "scalars").Clear() }

// WithGradient returns value as a function of the inputs, whose gradients backward gives.
func WithGradient(value *graph.Node, inputs []*graph.Node, backward func(dValue *graph.Node) []*graph.Node) *graph.Node {
	n := nodeOf(value.Graph(), *valueOf(value))
	*field[[]*graph.Node](n, "inputNodes") = inputs
	*field[graph.VJP](n, "customVJP") = func(_ *graph.Node, d []*graph.Node, _ shapes.Shape) []*graph.Node { return backward(d[0]) }
	return n
}

// aliasOutput lets XLA write an output over a parameter. Donation alone copies.
func aliasOutput(parameter *graph.Node, output int) {
	(*valueOf(parameter)).Attributes = map[string]any{"tf.aliasing_output": int32(output)}
}

func programText(g *graph.Graph, outputs []*graph.Node) []byte {
	g.CurrentFunc().Return(outputs, nil)
	return must((*field[*stablehlo.Builder](builderOf(g), "builder")).Build())
}

// compileText is a builder's Compile for a text that it did not build. With no devices named, any one can run the program.
func compileText(backend *xla.Backend, text []byte, arguments []shapes.Shape, devices []compute.DeviceNum) (compute.Executable, error) {
	compilation := clientOf(backend).Compile().WithStableHLO(text)
	var assignment []int
	for _, number := range devices {
		assignment = append(assignment, int(number))
	}
	if assignment != nil {
		compilation = compilation.WithSPMD(len(assignment)).WithDeviceAssignment(assignment)
	}
	loaded, err := compilation.Done()
	if err != nil {
		return nil, err
	}
	executable := &xla.Executable{}
	*field[*xla.Backend](executable, "backend") = backend
	*field[*pjrt.LoadedExecutable](executable, "exec") = loaded
	*field[[]shapes.Shape](executable, "parameterShapes") = arguments
	*field[int](executable, "numDevices") = max(len(assignment), 1)
	*field[bool](executable, "portable") = assignment == nil
	return executable, nil
}

func clientOf(backend *xla.Backend) *pjrt.Client { return *field[*pjrt.Client](backend, "client") }

func platformOf(backend *xla.Backend) string { return strings.ToLower(clientOf(backend).Platform()) }

// setPlatform overrides go-xla's guess, which goes by the words in the plugin's path.
func setPlatform(backend *xla.Backend, kind plugin.Kind) {
	*field[string](*field[*pjrt.Plugin](backend, "plugin"), "name") = string(kind)
}

// absentBackend builds programs as for CUDA, with no plugin loaded.
func absentBackend(devices int) *xla.Backend {
	backend := &xla.Backend{}
	*field[*pjrt.Plugin](backend, "plugin") = &pjrt.Plugin{}
	*field[int](backend, "numDevices") = devices
	*field[compute.Capabilities](backend, "capabilities") = xla.Capabilities.Clone()
	setPlatform(backend, plugin.CUDA)
	return backend
}

// handle returns the address of b's PJRT_Buffer.
func (b *Buffer) handle() uintptr {
	return private(*field[*pjrt.Buffer](b.data, "pjrtBuffer"), "wrapper").Elem().FieldByName("c").Pointer()
}

// handle returns the address of d's PJRT_Device.
func (d *Device) handle() uintptr {
	return private(clientOf(d.backend).AddressableDevices()[d.number], "cDevice").Pointer()
}

// Address returns where b is in the device's memory. It changes unless an update is in place.
func (b *Buffer) Address() uintptr {
	Wait(b)
	return uintptr(must((*field[*pjrt.Buffer](b.data, "pjrtBuffer")).UnsafePointer()))
}

// Scratch returns, by name, the most working memory that a run of each program takes.
func (p *Programs) Scratch() map[string]int64 {
	scratch := map[string]int64{}
	for _, program := range p.compiled {
		stats := (*field[*pjrt.LoadedExecutable](program.Executable, "exec")).OnDeviceMemoryUsageStats
		scratch[program.launch.Name] = max(scratch[program.launch.Name], stats.Temporary)
	}
	return scratch
}
