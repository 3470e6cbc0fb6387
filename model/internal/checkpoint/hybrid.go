package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
)

// Qwen3.5 comes with a vision encoder, and with its text model's keys under text_config, or else alone.
const (
	qwen35     = "qwen3_5"
	qwen35Text = "qwen3_5_text"
)

// mostTaps bounds a convolution, whose window must fit in one piece of a prefill.
const mostTaps = 16

// DeltaNet gives the sizes of the recurrent layers.
type DeltaNet struct {
	KeyHeads   int `json:"linear_num_key_heads"`
	ValueHeads int `json:"linear_num_value_heads"`
	KeyDim     int `json:"linear_key_head_dim"`
	ValueDim   int `json:"linear_value_head_dim"`
	Taps       int `json:"linear_conv_kernel_dim"`
}

// hybridKeys are those of a model that mixes recurrent layers with attention.
type hybridKeys struct {
	LayerTypes     []string `json:"layer_types"`
	AttentionEvery int      `json:"full_attention_interval"`
	RecurrentGate  string   `json:"output_gate_type"`
	HasGate        *bool    `json:"attn_output_gate"`
}

// resolveHybrid fills in what transformers would.
func (c *Config) resolveHybrid(keys hybridKeys) error {
	c.QKNorm, c.GatedAttention, c.CentredNorms, c.MLPBias = true, true, true, false
	c.HeadDim, c.KVHeads = cmp.Or(c.HeadDim, 256), cmp.Or(c.KVHeads, 4)
	d := &c.DeltaNet
	d.KeyHeads, d.ValueHeads = cmp.Or(d.KeyHeads, 16), cmp.Or(d.ValueHeads, 32)
	d.KeyDim, d.ValueDim, d.Taps = cmp.Or(d.KeyDim, 128), cmp.Or(d.ValueDim, 128), cmp.Or(d.Taps, 4)
	switch {
	case keys.RecurrentGate != "" && keys.RecurrentGate != "swish" && keys.RecurrentGate != "silu":
		return fmt.Errorf("the output_gate_type %q is not supported, only swish", keys.RecurrentGate)
	case keys.HasGate != nil && !*keys.HasGate:
		return errors.New("attn_output_gate=false is not supported")
	case min(d.KeyHeads, d.ValueHeads, d.KeyDim, d.ValueDim) < 0 || d.ValueHeads%d.KeyHeads != 0:
		return fmt.Errorf("linear_num_value_heads (%d) must be a multiple of linear_num_key_heads (%d), and the heads' widths positive",
			d.ValueHeads, d.KeyHeads)
	case d.Taps < 2 || d.Taps > mostTaps:
		return fmt.Errorf("linear_conv_kernel_dim is %d, and must be from 2 to %d", d.Taps, mostTaps)
	case keys.LayerTypes != nil && len(keys.LayerTypes) != c.Layers:
		return fmt.Errorf("layer_types lists %d layers, and num_hidden_layers is %d", len(keys.LayerTypes), c.Layers)
	}
	c.IsRecurrent = make([]bool, c.Layers)
	for i := range c.IsRecurrent {
		c.IsRecurrent[i] = (i+1)%cmp.Or(keys.AttentionEvery, 4) != 0
	}
	for i, kind := range keys.LayerTypes {
		c.IsRecurrent[i] = kind == "linear_attention"
		if !c.IsRecurrent[i] && kind != "full_attention" {
			return fmt.Errorf("the layer type %q is not supported, only linear_attention and full_attention", kind)
		}
	}
	return nil
}
