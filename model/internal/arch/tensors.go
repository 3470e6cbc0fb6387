package arch

import (
	"strings"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/checkpoint"
)

// The endings of an adapter's two factors, as PEFT names them.
const (
	AdapterDown = ".lora_A.weight"
	AdapterUp   = ".lora_B.weight"
)

// Tensors are one layer's weights in a graph, and those of any adapter on it, by their names within the layer.
type Tensors struct {
	ByName       map[string]*Node
	AdapterScale float64
}

// Linear applies the named projection, with its bias and its adapter if it has them.
func (t Tensors) Linear(name string, x *Node) *Node {
	y := ops.Linear(x, t.ByName[name+".weight"])
	if bias := t.ByName[name+".bias"]; bias != nil {
		y = Add(y, InsertAxes(ConvertDType(bias, y.DType()), 0))
	}
	if down := t.ByName[name+AdapterDown]; down != nil {
		y = Add(y, ops.Linear(MulScalar(ops.Linear(x, down), t.AdapterScale), t.ByName[name+AdapterUp]))
	}
	return y
}

// projection lists the tensors that Linear reads.
func projection(name string, out, in int, hasBias bool) []checkpoint.Spec {
	specs := []checkpoint.Spec{{Name: name + ".weight", Dims: []int{out, in}}}
	if hasBias {
		specs = append(specs, vector(name+".bias", out)...)
	}
	return specs
}

func vector(name string, size int) []checkpoint.Spec {
	return []checkpoint.Spec{{Name: name, Dims: []int{size}}}
}

// Factors returns the two tensors of a projection's adapter: down, then up.
func Factors(projection checkpoint.Spec, rank int) []checkpoint.Spec {
	name := strings.TrimSuffix(projection.Name, ".weight")
	return []checkpoint.Spec{
		{Name: name + AdapterDown, Dims: []int{rank, projection.Dims[1]}},
		{Name: name + AdapterUp, Dims: []int{projection.Dims[0], rank}},
	}
}
