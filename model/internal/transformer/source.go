package transformer

import (
	"math/rand/v2"

	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/lm"
)

// A Source puts a tensor on the programs' device, in any floating-point type. The caller owns it.
type Source func(*device.Programs, checkpoint.Spec) *device.Buffer

// Stored reads tensors from files.
func Stored(tensors *checkpoint.Tensors) Source {
	return func(programs *device.Programs, spec checkpoint.Spec) (tensor *device.Buffer) {
		upload := func(raw []byte, shape shapes.Shape) { tensor = programs.Device.UploadBytes(raw, shape) }
		device.Check(tensors.Read(spec, upload))
		return tensor
	}
}

// Merged adds a stored LoRA adapter to the tensors of base, in float32.
func Merged(base Source, adapter *checkpoint.Adapter, tensors *checkpoint.Tensors) Source {
	stored := Stored(tensors)
	return func(programs *device.Programs, spec checkpoint.Spec) *device.Buffer {
		if len(spec.Dims) != 2 {
			return base(programs, spec)
		}
		pair := arch.Factors(spec.Prefixed(checkpoint.AdapterPrefix), adapter.Rank)
		if !tensors.Has(pair[0].Name) {
			return base(programs, spec)
		}
		call := programs.Call("merge adapter")
		weight := call.Read(base(programs, spec).Once())
		down, up := call.Read(stored(programs, pair[0]).Once()), call.Read(stored(programs, pair[1]).Once())
		scale := call.Read(device.Upload(programs.Device, []float32{float32(adapter.Alpha / float64(adapter.Rank))}).Once())
		return call.Eval(func(*Graph) *Node {
			change := Einsum("or,ri->oi", ops.Widen(up.Node), ops.Widen(down.Node))
			return Add(ops.Widen(weight.Node), Mul(change, Reshape(scale.Node)))
		})
	}
}

// Untrained gives each tensor its Initial values.
func Untrained(seed lm.Seed) Source {
	return func(programs *device.Programs, spec checkpoint.Spec) *device.Buffer {
		return device.Upload(programs.Device, Initial(spec, seed), spec.Dims...)
	}
}

// Initial returns the values of a tensor before any training, drawn as transformers and PEFT draw them.
func Initial(spec checkpoint.Spec, seed lm.Seed) []float32 {
	random := rand.New(rand.NewPCG(uint64(seed.Derive(spec.Name)), 0))
	draw := spec.Draw
	if draw == nil {
		draw = func(random *rand.Rand) float64 { return 0.02 * random.NormFloat64() }
	}
	values := make([]float32, spec.Size())
	for i := range values {
		values[i] = float32(draw(random))
	}
	return values
}
