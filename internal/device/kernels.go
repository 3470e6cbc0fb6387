package device

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/go-xla/compute/xla"
	"github.com/gomlx/go-xla/stablehlo"
	xlashapes "github.com/gomlx/go-xla/types/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device/cpu"
)

// Kernels says what a graph may call beside XLA's own operations. The zero value is portable: it calls nothing.
type Kernels struct {
	CPU   cpu.Set
	CuDNN bool
}

// IsTuned reports whether the CPU's tuned kernels are in use.
func (k Kernels) IsTuned() bool { return k.CPU != cpu.Portable }

type kernelsKey struct{}

// KernelsOf returns the kernels of the programs that a graph is built for. A graph that was made elsewhere is portable.
func KernelsOf(g *graph.Graph) Kernels {
	k, _ := g.State(kernelsKey{}).(Kernels)
	return k
}

// A Tuned is a call of one of package cpu's kernels, whose comment there gives the order of its arrays and numbers.
type Tuned struct {
	Name    string
	Inputs  []*graph.Node
	Numbers []float64
	Results []shapes.Shape
	InPlace map[int]int // for each result that overwrites an input, which one
}

// Build adds the call to the graph. Its results have no gradient.
func (t Tuned) Build() []*graph.Node {
	g := t.Inputs[0].Graph()
	var results []xlashapes.Shape
	for _, shape := range t.Results {
		results = append(results, xla.ShapeToXLA(shape))
	}
	rowMajor := func(count int) [][]int { return make([][]int, count) }
	values := must(stablehlo.CustomCallV2(cpu.Target, "", valuesOf(t.Inputs), rowMajor(len(t.Inputs)), results, rowMajor(len(results))))

	const typedFFI = int32(4)
	statements := mainOf(g).Statements
	attributes := statements[len(statements)-1].Attributes
	attributes["api_version"] = typedFFI
	attributes["backend_config"] = t.config(KernelsOf(g).CPU)
	attributes["output_operand_aliases"] = t.aliases()

	nodes := make([]*graph.Node, len(values))
	for i, value := range values {
		nodes[i] = nodeOf(g, value)
	}
	return nodes
}

// A literal is an attribute in StableHLO's own syntax.
type literal string

func (l literal) ToStableHLO() string { return string(l) }

func (t Tuned) config(set cpu.Set) literal {
	var numbers []string
	for _, number := range append(slices.Clip(t.Numbers), 0) { // XLA takes no empty array
		numbers = append(numbers, fmt.Sprintf("0x%016X", math.Float64bits(number)))
	}
	return literal(fmt.Sprintf("{kernel = %q, numbers = array<f64: %s>, set = %d : i32}", t.Name, strings.Join(numbers, ", "), int32(set)))
}

func (t Tuned) aliases() literal {
	var aliases []string
	for result := range t.Results {
		input, isInPlace := t.InPlace[result]
		if !isInPlace {
			continue
		}
		index := fmt.Sprint(result)
		if len(t.Results) == 1 {
			index = "" // a single result is no tuple
		}
		const alias = "#stablehlo.output_operand_alias<output_tuple_indices = [%s], operand_index = %d, operand_tuple_indices = []>"
		aliases = append(aliases, fmt.Sprintf(alias, index, input))
	}
	return literal("[" + strings.Join(aliases, ", ") + "]")
}
