package device

import (
	"fmt"
	"slices"

	"github.com/gomlx/go-xla/compute/xla"
	"github.com/gomlx/go-xla/stablehlo"
	xlashapes "github.com/gomlx/go-xla/types/shapes"
	"github.com/gomlx/gomlx/core/graph"
)

// IsCPU reports whether g is being built for the CPU.
func IsCPU(g *graph.Graph) bool {
	backend, isXLA := g.Backend().(*xla.Backend)
	return isXLA && backend.IsCPU()
}

// IsGPU reports whether g is being built for CUDA.
func IsGPU(g *graph.Graph) bool {
	backend, isXLA := g.Backend().(*xla.Backend)
	return isXLA && backend.IsCUDA()
}

// Overwrite returns array with array[indices[i]...] replaced by updates[i], touching
// nothing else: GoMLX's ScatterUpdate rewrites the whole array. An index that is out of
// range writes nothing, which is how padding is dropped.
func Overwrite(array, indices, updates *graph.Node) *graph.Node {
	indexed := indices.Shape().Dim(1)
	var indexedAxes, windowAxes []int
	for axis := range array.Rank() {
		if axis < indexed {
			indexedAxes = append(indexedAxes, axis)
		} else {
			windowAxes = append(windowAxes, 1+axis-indexed)
		}
	}
	element := xlashapes.Make(array.DType())
	keepNew := mainOf(array.Graph()).Closure()
	must(keepNew.NamedInput("old", element))
	Check(keepNew.Return(must(keepNew.NamedInput("new", element))))
	return nodeOf(array.Graph(), must(stablehlo.Scatter(*valueOf(array), *valueOf(indices), *valueOf(updates),
		windowAxes, indexedAxes, nil, nil, indexedAxes, 1, false, false, keepNew)))
}

// While applies step to state for as long as proceed holds. Unlike GoMLX's, these loops can
// be nested, and any operation in them can use the values around them. They have no gradient.
func While(state []*graph.Node, proceed func([]*graph.Node) *graph.Node, step func([]*graph.Node) []*graph.Node) []*graph.Node {
	condition := closure(state, func(s []*graph.Node) []*graph.Node { return []*graph.Node{proceed(s)} })
	final := make([]*graph.Node, len(state))
	for i, value := range must(stablehlo.While(condition, closure(state, step), valuesOf(state)...)) {
		final[i] = nodeOf(state[0].Graph(), value)
	}
	return final
}

// For applies step to state at 0, stride, and so on below end.
func For(end *graph.Node, stride int, state []*graph.Node, step func(at *graph.Node, state []*graph.Node) []*graph.Node) []*graph.Node {
	initial := append([]*graph.Node{graph.Const(end.Graph(), int32(0))}, state...)
	isBelowEnd := func(s []*graph.Node) *graph.Node { return graph.LessThan(s[0], end) }
	advance := func(s []*graph.Node) []*graph.Node {
		next := graph.AddScalar(s[0], stride)
		return append([]*graph.Node{next}, step(s[0], s[1:])...)
	}
	return While(initial, isBelowEnd, advance)[1:]
}

// closure builds body in the main function, then moves its statements into a closure:
// go-xla refuses most operations whose operands belong to different functions.
func closure(like []*graph.Node, body func([]*graph.Node) []*graph.Node) *stablehlo.Function {
	g := like[0].Graph()
	main := mainOf(g)
	inner := main.Closure()
	first := len(main.Statements)
	parameters := make([]*graph.Node, len(like))
	for i, value := range valuesOf(like) {
		parameter := must(inner.NamedInput(fmt.Sprint("state", len(g.Nodes())), value.Shape()))
		parameters[i] = nodeOf(g, ownedBy(main, parameter))
	}
	results := valuesOf(body(parameters))
	inner.Statements = slices.Clone(main.Statements[first:])
	main.Statements = main.Statements[:first]
	for i, result := range results {
		results[i] = ownedBy(inner, result)
	}
	Check(inner.Return(results...))
	forgetConstants(g)
	return inner
}
