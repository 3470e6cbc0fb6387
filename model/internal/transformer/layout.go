package transformer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/checkpoint"
)

// The endings of an adapter's two factors, as PEFT names them.
const (
	adapterDown = ".lora_A.weight"
	adapterUp   = ".lora_B.weight"
)

// A Part is a set of tensors that are used and trained together.
type Part struct {
	Prefix  string            // of the tensors' names in a checkpoint
	Specs   []checkpoint.Spec // named without the prefix
	Buffers []*device.Buffer  // once loaded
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
			specs = append(specs, checkpoint.Spec{Name: part.Prefix + spec.Name, Dims: spec.Dims})
		}
	}
	return specs
}

// New lays out a model whose tokenizer has this many tokens. Nothing is loaded yet.
func New(c checkpoint.Config, tokens int) *Weights {
	single := func(prefix string, dims ...int) *Part {
		return &Part{Prefix: prefix, Specs: []checkpoint.Spec{{Name: "weight", Dims: dims}}}
	}
	w := &Weights{
		Config: c, Tokens: tokens,
		Embedding: single("model.embed_tokens.", c.Vocabulary, c.Width),
		Norm:      single("model.norm.", c.Width),
		Head:      single("lm_head.", c.Vocabulary, c.Width),
	}
	if c.TiedHead {
		w.Head = w.Embedding
	}
	specs := layerSpecs(c)
	for i := range c.Layers {
		w.Layers = append(w.Layers, &Part{Prefix: fmt.Sprintf("model.layers.%d.", i), Specs: specs})
	}
	return w
}

// Twin lays out another model of w's shape, which shares only its rotations.
func (w *Weights) Twin() *Weights {
	twin := New(w.Config, w.Tokens)
	twin.Rotary = w.Rotary
	return twin
}

func layerSpecs(c checkpoint.Config) []checkpoint.Spec {
	var specs []checkpoint.Spec
	add := func(name string, dims ...int) { specs = append(specs, checkpoint.Spec{Name: name, Dims: dims}) }
	linear := func(name string, out, in int, hasBias bool) {
		add(name+".weight", out, in)
		if hasBias {
			add(name+".bias", out)
		}
	}
	add("input_layernorm.weight", c.Width)
	linear("self_attn.q_proj", c.Heads*c.HeadDim, c.Width, c.QKVBias)
	linear("self_attn.k_proj", c.KVHeads*c.HeadDim, c.Width, c.QKVBias)
	linear("self_attn.v_proj", c.KVHeads*c.HeadDim, c.Width, c.QKVBias)
	linear("self_attn.o_proj", c.Width, c.Heads*c.HeadDim, c.OutputBias)
	if c.QKNorm {
		add("self_attn.q_norm.weight", c.HeadDim)
		add("self_attn.k_norm.weight", c.HeadDim)
	}
	add("post_attention_layernorm.weight", c.Width)
	linear("mlp.gate_proj", c.MLPWidth, c.Width, c.MLPBias)
	linear("mlp.up_proj", c.MLPWidth, c.Width, c.MLPBias)
	linear("mlp.down_proj", c.Width, c.MLPWidth, c.MLPBias)
	return specs
}

// WithAdapter returns a model that shares w's tensors and has a LoRA adapter, not yet
// loaded, on every projection.
func (w *Weights) WithAdapter(rank int, alpha float64) *Weights {
	adapted := *w
	adapted.AdapterScale = alpha / float64(rank)
	for _, layer := range w.Layers {
		adapter := &Part{Prefix: checkpoint.AdapterPrefix + layer.Prefix}
		for _, spec := range layer.Specs {
			if len(spec.Dims) == 2 {
				adapter.Specs = append(adapter.Specs, factors(spec, rank)...)
			}
		}
		adapted.Adapters = append(slices.Clip(adapted.Adapters), adapter)
	}
	return &adapted
}

// valuePrefix is what transformers calls the head of a token classifier.
const valuePrefix = "score."

// WithValueHead returns a model that shares w's tensors, but ends in one number a token.
// Its head is not yet loaded.
func (w *Weights) WithValueHead() *Weights {
	critic := *w
	critic.Head = nil
	critic.Value = &Part{Prefix: valuePrefix, Specs: []checkpoint.Spec{{Name: "weight", Dims: []int{1, w.Config.Width}}, {Name: "bias", Dims: []int{1}}}}
	return &critic
}

// IsValueHead reports whether a tensor belongs to a critic's head.
func IsValueHead(spec checkpoint.Spec) bool { return strings.HasPrefix(spec.Name, valuePrefix) }

// factors returns the two tensors of a projection's adapter: down, then up.
func factors(projection checkpoint.Spec, rank int) []checkpoint.Spec {
	name := strings.TrimSuffix(projection.Name, ".weight")
	return []checkpoint.Spec{
		{Name: name + adapterDown, Dims: []int{rank, projection.Dims[1]}},
		{Name: name + adapterUp, Dims: []int{projection.Dims[0], rank}},
	}
}
