package transformer

import (
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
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
	team.Each(func(rank int) {
		programs := team.Members[rank]
		for _, part := range parts(c[rank]) {
			for _, spec := range Specs(part) {
				part.Buffers = append(part.Buffers, Convert(programs, source(programs, spec), dtype))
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

// FirstLayer returns the model cut to one layer, which runs the same programs as the whole.
func (w *Weights) FirstLayer() *Weights {
	shallow := *w
	shallow.Layers = w.Layers[:1]
	return &shallow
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

// LayerBuffers returns the arguments that BindLayer takes, for layer i.
func (w *Weights) LayerBuffers(i int) []*device.Buffer {
	if w.Adapters == nil {
		return w.Layers[i].Buffers
	}
	return slices.Concat(w.Layers[i].Buffers, w.Adapters[i].Buffers)
}

// BindLayer takes a layer from a program's arguments.
func (w *Weights) BindLayer(in *device.Arguments) Layer {
	layer := Layer{Tensors: map[string]*Node{}, config: &w.Config, adapterScale: w.AdapterScale}
	specs := w.Layers[0].Specs
	if w.Adapters != nil {
		specs = slices.Concat(specs, w.Adapters[0].Specs)
	}
	for _, spec := range specs {
		layer.Tensors[spec.Name] = in.Next()
	}
	return layer
}

// Embed returns what the first Block takes: the tokens' embeddings and their rotations.
func (w *Weights) Embed(programs *device.Programs, tokens, positions *device.Buffer) (x, rotations *device.Buffer) {
	results := programs.Run("embed", nil, []*device.Buffer{w.Embedding.Buffers[0], tokens, w.Rotary, positions}, func(in *device.Arguments) []*Node {
		return []*Node{Embed(in.Next(), in.Next()), kernels.Rows(in.Next(), Reshape(in.Next(), -1))}
	})
	return results[0], results[1]
}

// LoadRotary prepares the model for sequences of this length.
func (w *Weights) LoadRotary(d *device.Device, context int) {
	w.Rotary = device.Upload(d, kernels.RotaryTable(context, w.Config.Frequencies), context, w.Config.HeadDim)
}

// Convert takes over tensor and returns it as dtype.
func Convert(programs *device.Programs, tensor *device.Buffer, dtype dtypes.DType) *device.Buffer {
	if tensor.Shape.DType == dtype {
		return tensor
	}
	return programs.Eval("convert to "+dtype.String(), []*device.Buffer{tensor.Once()}, func(in *device.Arguments) *Node {
		return ConvertDType(in.Next(), dtype)
	})
}

// Buffers returns every tensor that is loaded.
func (w *Weights) Buffers() []*device.Buffer {
	buffers := []*device.Buffer{w.Rotary}
	for _, part := range slices.Concat(w.Base(), w.Adapters) {
		buffers = append(buffers, part.Buffers...)
	}
	return buffers
}
