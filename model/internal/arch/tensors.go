package arch

import (
	"math"
	"math/rand/v2"
	"strings"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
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
		y = ops.AddBias(y, bias)
	}
	if down := t.ByName[name+AdapterDown]; down != nil {
		y = Add(y, ops.Linear(MulScalar(ops.Linear(x, down), t.AdapterScale), t.ByName[name+AdapterUp]))
	}
	return y
}

// keptLinear is Linear for a result that the gradient needs, as it does that of every projection but a layer's last.
func (t Tensors) keptLinear(name string, x *Node) *Node { return device.KeepValue(t.Linear(name, x)) }

// projection lists the tensors that Linear reads.
func projection(name string, out, in int, hasBias bool) []checkpoint.Spec {
	specs := []checkpoint.Spec{{Name: name + ".weight", Dims: []int{out, in}}}
	if hasBias {
		specs = append(specs, vector(name+".bias", out, 0)...)
	}
	return specs
}

// vector lists a tensor whose numbers all start alike.
func vector(name string, size int, start float64) []checkpoint.Spec {
	return []checkpoint.Spec{{Name: name, Dims: []int{size}, Draw: always(start)}}
}

func always(value float64) func(*rand.Rand) float64 { return func(*rand.Rand) float64 { return value } }

// Factors returns the two tensors of a projection's adapter: down, then up.
func Factors(projection checkpoint.Spec, rank int) []checkpoint.Spec {
	name := strings.TrimSuffix(projection.Name, ".weight")
	uniform := func(random *rand.Rand) float64 {
		return (2*random.Float64() - 1) / math.Sqrt(float64(projection.Dims[1]))
	}
	return []checkpoint.Spec{
		{Name: name + AdapterDown, Dims: []int{rank, projection.Dims[1]}, Draw: uniform},
		{Name: name + AdapterUp, Dims: []int{projection.Dims[0], rank}, Draw: always(0)},
	}
}
