package transformer

import (
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/lm"
)

// ErrNotFinite reports logits that are NaN or infinite.
var ErrNotFinite = fmt.Errorf("the model's output is %w: its weights are damaged, or training has diverged", lm.ErrNotFinite)

// Weights is a model on the device, in the type that it computes with. The sampler and
// the learner read the same buffers, and the optimiser overwrites them.
type Weights struct {
	Config checkpoint.Config
	Tokens int // how many rows of the head are tokens; the rest are padding

	Embedding, Norm, Head *Part // Head is Embedding if they are tied
	Value                 *Part // a critic has this, and no Head
	Layers                []*Part
	Adapters              []*Part // one a layer, or none
	AdapterScale          float64
	Rotary                *device.Buffer
}

// Copies are the same weights on each of a group's devices, by rank.
type Copies []*Weights

// Map makes other weights from each copy.
func (c Copies) Map(derive func(*Weights) *Weights) (derived Copies) {
	for _, w := range c {
		derived = append(derived, derive(w))
	}
	return derived
}

// Load puts some parts of each copy on its device as dtype.
func (c Copies) Load(team *device.Team, parts func(*Weights) []*Part, source Source, dtype dtypes.DType) {
	size := 0
	for _, part := range parts(c[0]) {
		size += part.Size() * dtype.Size()
	}
	loading := progress.Start("Loading weights", size, progress.Bytes)
	defer loading.End()
	team.Each(func(rank int) {
		programs := team.Members[rank]
		for _, part := range parts(c[rank]) {
			for _, spec := range Specs(part) {
				part.Buffers = append(part.Buffers, Convert(programs, source(programs, spec), spec.DType(dtype)))
				loading.Add(spec.Size() * dtype.Size() / len(c))
			}
		}
	})
}

// Base returns every part but the adapters, each once.
func (w *Weights) Base() []*Part {
	parts := slices.Concat([]*Part{w.Embedding}, w.Layers, []*Part{w.Norm})
	switch {
	case w.Value != nil:
		return append(parts, w.Value)
	case w.Head != w.Embedding:
		return append(parts, w.Head)
	}
	return parts
}

// Trained returns everything, or if there are adapters, those and any value head.
func (w *Weights) Trained() []*Part {
	switch {
	case w.Adapters == nil:
		return w.Base()
	case w.Value != nil:
		return append(slices.Clip(w.Adapters), w.Value)
	}
	return w.Adapters
}

// EveryLayer returns the numbers of all the layers.
func (w *Weights) EveryLayer() (layers []int) {
	for i := range w.Layers {
		layers = append(layers, i)
	}
	return layers
}

// OneLayerOfEachKind returns the numbers of some layers that run the same programs as all of them.
func (w *Weights) OneLayerOfEachKind() (layers []int) {
	isSeen := map[string]bool{}
	for i, layer := range w.Layers {
		if name := layer.Kind.Name(); !isSeen[name] {
			isSeen[name] = true
			layers = append(layers, i)
		}
	}
	return layers
}

// DType returns the type of the loaded weights.
func (w *Weights) DType() dtypes.DType { return w.Embedding.Buffers[0].Shape.DType }

// CheckTokens refuses an id that is no token. On the device it would be clamped without a word.
func (w *Weights) CheckTokens(tokens []int32) error {
	for _, token := range tokens {
		if token < 0 || int(token) >= w.Tokens {
			return fmt.Errorf("the id %d is outside the vocabulary of %d tokens", token, w.Tokens)
		}
	}
	return nil
}

// LoadRotary prepares the model for sequences of this length.
func (w *Weights) LoadRotary(d *device.Device, context int) {
	table := kernels.RotaryTable(context, w.Config.Frequencies)
	for i := range table {
		table[i] *= float32(w.Config.RotaryScale)
	}
	w.Rotary = device.Upload(d, table, context, 2*len(w.Config.Frequencies))
}

// Convert takes over tensor and returns it as dtype.
func Convert(programs *device.Programs, tensor *device.Buffer, dtype dtypes.DType) *device.Buffer {
	if tensor.Shape.DType == dtype {
		return tensor
	}
	call := programs.Call("convert to " + dtype.String())
	input := call.Read(tensor.Once())
	return call.Eval(func(*Graph) *Node { return ConvertDType(input.Node, dtype) })
}

// Buffers returns every tensor that is loaded.
func (w *Weights) Buffers() []*device.Buffer {
	buffers := []*device.Buffer{w.Rotary}
	for _, part := range slices.Concat(w.Base(), w.Adapters) {
		buffers = append(buffers, part.Buffers...)
	}
	return buffers
}
