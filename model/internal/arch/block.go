package arch

import (
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/checkpoint"
)

// This file has what the kinds share: the norm, and the gated MLP that ends each layer.

// NormWeight lists the tensor that Norm reads.
func NormWeight(c checkpoint.Config, name string, size int) []checkpoint.Spec {
	if c.CentredNorms {
		return vector(name, size, 0)
	}
	return vector(name, size, 1)
}

// Norm is the model's RMS norm, in float32. A centred weight gets its 1 only here, since bfloat16 would lose its low bits in the sum.
func Norm(c checkpoint.Config, x, weight *Node) *Node {
	if c.CentredNorms {
		weight = AddScalar(ops.Widen(weight), 1)
	}
	return ops.RMSNorm(x, weight, c.NormEpsilon)
}

func (t Tensors) norm(c checkpoint.Config, name string, x *Node) *Node {
	return Norm(c, x, t.ByName[name+".weight"])
}

func mlpTensors(c checkpoint.Config) []checkpoint.Spec {
	return slices.Concat(
		NormWeight(c, "post_attention_layernorm.weight", c.Width),
		projection("mlp.gate_proj", c.MLPWidth, c.Width, c.MLPBias),
		projection("mlp.up_proj", c.MLPWidth, c.Width, c.MLPBias),
		projection("mlp.down_proj", c.Width, c.MLPWidth, c.MLPBias),
	)
}

func addMLP(c checkpoint.Config, t Tensors, x *Node) *Node {
	h := t.norm(c, "post_attention_layernorm", x)
	gated := ops.SwiGLU(t.keptLinear("mlp.gate_proj", h), t.keptLinear("mlp.up_proj", h))
	return Add(x, ops.Widen(t.Linear("mlp.down_proj", gated)))
}

func mlpPagesBytes(c checkpoint.Config, p Precision, tokens int64) (scratch int64) {
	hidden := tokens * 2 * int64(c.MLPWidth) * p.activationBytes()
	if p.HasAdapter {
		hidden *= 2
	}
	return hidden + tokens*4*int64(c.Width)
}
