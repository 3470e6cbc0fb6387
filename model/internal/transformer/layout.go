// Package transformer lays out a whole model and puts it on a device: an embedding, layers of the kinds of package arch, and a head.
package transformer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/checkpoint"
)

// A Part is a set of tensors that are used and trained together.
type Part struct {
	Prefix  string            // of the tensors' names in a checkpoint
	Specs   []checkpoint.Spec // named without the prefix
	Buffers []*device.Buffer  // once loaded
	Kind    arch.Kind         // of a layer
}

// Size counts the numbers in the part's tensors.
func (p *Part) Size() (size int) {
	for _, spec := range p.Specs {
		size += spec.Size()
	}
	return size
}

// Specs returns the tensors of the parts, named as in a checkpoint.
func Specs(parts ...*Part) []checkpoint.Spec {
	var specs []checkpoint.Spec
	for _, part := range parts {
		for _, spec := range part.Specs {
			specs = append(specs, spec.Prefixed(part.Prefix))
		}
	}
	return specs
}

// New lays out a model whose tokenizer has this many tokens. Nothing is loaded yet.
func New(c checkpoint.Config, tokens int) *Weights { return OfKinds(c, arch.Layers(c), tokens) }

// OfKinds is New for any layers.
func OfKinds(c checkpoint.Config, kinds []arch.Kind, tokens int) *Weights {
	single := func(prefix string, dims ...int) *Part {
		return &Part{Prefix: prefix, Specs: []checkpoint.Spec{{Name: "weight", Dims: dims}}}
	}
	w := &Weights{
		Config: c, Tokens: tokens,
		Embedding: single("model.embed_tokens.", c.Vocabulary, c.Width),
		Norm:      &Part{Prefix: "model.norm.", Specs: arch.NormWeight(c, "weight", c.Width)},
		Head:      single("lm_head.", c.Vocabulary, c.Width),
	}
	if c.TiedHead {
		w.Head = w.Embedding
	}
	for i, kind := range kinds {
		w.Layers = append(w.Layers, &Part{Prefix: fmt.Sprintf("model.layers.%d.", i), Specs: kind.Tensors(), Kind: kind})
	}
	return w
}

// CloneLayout lays out another model of w's shape, which shares only its rotations.
func (w *Weights) CloneLayout() *Weights {
	var kinds []arch.Kind
	for _, layer := range w.Layers {
		kinds = append(kinds, layer.Kind)
	}
	clone := OfKinds(w.Config, kinds, w.Tokens)
	clone.Rotary = w.Rotary
	return clone
}

// WithAdapter returns a model that shares w's tensors and has a LoRA adapter, not yet
// loaded, on every projection that takes one.
func (w *Weights) WithAdapter(rank int, alpha float64) *Weights {
	adapted := *w
	adapted.AdapterScale = alpha / float64(rank)
	for _, layer := range w.Layers {
		adapter := &Part{Prefix: checkpoint.AdapterPrefix + layer.Prefix}
		for _, spec := range layer.Specs {
			if spec.IsAdapted() {
				adapter.Specs = append(adapter.Specs, arch.Factors(spec, rank)...)
			}
		}
		adapted.Adapters = append(slices.Clip(adapted.Adapters), adapter)
	}
	return &adapted
}

// AdaptedModules names the projections that WithAdapter adapts, as PEFT's target_modules does.
func (w *Weights) AdaptedModules() (modules []string) {
	for _, spec := range Specs(w.Layers...) {
		path := strings.Split(spec.Name, ".")
		if module := path[len(path)-2]; spec.IsAdapted() && !slices.Contains(modules, module) {
			modules = append(modules, module)
		}
	}
	return modules
}

// valuePrefix is what transformers calls the head of a token classifier.
const valuePrefix = "score."

// WithValueHead returns a model that shares w's tensors, but ends in one number a token.
// Its head is not yet loaded.
func (w *Weights) WithValueHead() *Weights {
	critic := *w
	critic.Head = nil
	critic.Value = &Part{
		Prefix: valuePrefix,
		Specs:  []checkpoint.Spec{{Name: "weight", Dims: []int{1, w.Config.Width}}, {Name: "bias", Dims: []int{1}}},
	}
	return &critic
}

// IsValueHead reports whether a tensor belongs to a critic's head.
func IsValueHead(spec checkpoint.Spec) bool { return strings.HasPrefix(spec.Name, valuePrefix) }
