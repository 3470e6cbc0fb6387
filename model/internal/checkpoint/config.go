// Package checkpoint reads and writes the files of a Hugging Face model.
package checkpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// ConfigFile names the architecture's description in a checkpoint.
const ConfigFile = "config.json"

const generationFile = "generation_config.json"

// Config describes a Qwen2, Qwen3, Qwen3.5 or Llama model.
type Config struct {
	ModelType    string  `json:"model_type"`
	Vocabulary   int     `json:"vocab_size"`
	Width        int     `json:"hidden_size"`
	MLPWidth     int     `json:"intermediate_size"`
	Layers       int     `json:"num_hidden_layers"`
	Heads        int     `json:"num_attention_heads"`
	KVHeads      int     `json:"num_key_value_heads"`
	HeadDim      int     `json:"head_dim"`
	MaxPositions int     `json:"max_position_embeddings"`
	NormEpsilon  float64 `json:"rms_norm_eps"`
	TiedHead     bool    `json:"tie_word_embeddings"`
	OutputBias   bool    `json:"attention_bias"`
	MLPBias      bool    `json:"mlp_bias"`

	DeltaNet

	QKVBias, QKNorm bool   `json:"-"`
	GatedAttention  bool   `json:"-"`
	CentredNorms    bool   `json:"-"` // they scale by 1 + weight
	IsRecurrent     []bool `json:"-"` // by layer; nil if the architecture has only attention
	IsNested        bool   `json:"-"` // within a model that also sees images

	Frequencies []float32 `json:"-"` // of the rotary embedding, in radians a position
	RotaryScale float64   `json:"-"` // of its cosines and sines
	AddedYaRN   YaRN      `json:"-"`
	rope        rope
}

// configFile adds the keys that are checked or converted, and not kept.
type configFile struct {
	Config
	hybridKeys
	Activation    string          `json:"hidden_act"`
	SlidingWindow bool            `json:"use_sliding_window"`
	Quantization  *map[string]any `json:"quantization_config"`
	RopeTheta     float64         `json:"rope_theta"`
	RopeShare     float64         `json:"partial_rotary_factor"`
	Text          json.RawMessage `json:"text_config"`
	RopeScaling   *rope           `json:"rope_scaling"`    // transformers 4
	Rope          *rope           `json:"rope_parameters"` // transformers 5
}

var defaultConfig = configFile{Config: Config{NormEpsilon: 1e-6}, Activation: "silu", RopeTheta: 10000}

// ReadConfig reads a config.json, and refuses a model that would not be computed exactly.
func ReadConfig(path string) (Config, error) {
	file := defaultConfig
	err := readJSON(path, &file)
	// Another architecture's keys may have other types, and its name is the better message.
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && (!mistyped || file.isSupported()) {
		return Config{}, err
	}
	if file.ModelType == qwen35 {
		if file, err = file.textModel(path); err != nil {
			return Config{}, err
		}
	}
	config, err := file.resolve()
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// textModel returns the keys under text_config. The outer ones decide on quantisation and, if they speak of it, on tying the head.
func (f configFile) textModel(path string) (configFile, error) {
	text := defaultConfig
	if f.Text == nil {
		return text, fmt.Errorf("%s has no text_config", path)
	}
	if err := json.Unmarshal(f.Text, &text); err != nil {
		return text, fmt.Errorf("%s: text_config: %w", path, err)
	}
	text.ModelType = cmp.Or(text.ModelType, qwen35Text)
	text.Quantization = cmp.Or(f.Quantization, text.Quantization)
	text.IsNested = true
	outer := struct {
		TiedHead *bool `json:"tie_word_embeddings"`
	}{&text.TiedHead}
	err := readJSON(path, &outer)
	return text, err
}

func (f configFile) isSupported() bool {
	return slices.Contains([]string{"qwen2", "qwen3", qwen35, qwen35Text, "llama"}, f.ModelType)
}

func (f configFile) resolve() (Config, error) {
	c := f.Config
	switch {
	case !f.isSupported():
		return c, fmt.Errorf("the architecture %q is not supported: "+
			"Forage runs the dense models qwen2 (Qwen2 and Qwen2.5), qwen3, qwen3_5 and llama", c.ModelType)
	case f.Activation != "silu":
		return c, fmt.Errorf("the activation %q is not supported, only silu", f.Activation)
	case f.SlidingWindow:
		return c, errors.New("sliding-window attention is not supported")
	case f.Quantization != nil:
		return c, errors.New("quantised weights are not supported: use the model's bfloat16 release")
	case min(c.Vocabulary, c.Width, c.MLPWidth, c.Layers, c.Heads, c.MaxPositions) <= 0:
		return c, errors.New("vocab_size, hidden_size, intermediate_size, num_hidden_layers, " +
			"num_attention_heads and max_position_embeddings must all be positive")
	}
	c.QKVBias = c.OutputBias
	switch c.ModelType {
	case "qwen2":
		c.QKVBias, c.OutputBias, c.MLPBias = true, false, false
	case "qwen3":
		c.QKNorm, c.MLPBias = true, false
		c.HeadDim = cmp.Or(c.HeadDim, 128)
	case qwen35Text:
		if err := c.resolveHybrid(f.hybridKeys); err != nil {
			return c, err
		}
	}
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadDim = cmp.Or(c.HeadDim, c.Width/c.Heads)
	if c.KVHeads < 0 || c.Heads%c.KVHeads != 0 || c.HeadDim <= 0 || c.HeadDim%2 != 0 {
		return c, fmt.Errorf("num_attention_heads (%d) must be a multiple of num_key_value_heads (%d), "+
			"and head_dim (%d) positive and even", c.Heads, c.KVHeads, c.HeadDim)
	}
	err := c.setRotation(f.rotation())
	return c, err
}

// rotation gathers the keys of the rotary embedding, which releases of transformers put in different places.
func (f configFile) rotation() rope {
	newer := cmp.Or(f.Rope, &rope{})
	r := *cmp.Or(f.RopeScaling, newer)
	r.Theta = cmp.Or(r.Theta, f.RopeTheta)
	r.Share = cmp.Or(r.Share, newer.Share, f.RopeShare, 0.25)
	if f.ModelType != qwen35Text { // the others rotate whole heads, whatever their configs say
		r.Share = 1
	}
	return r
}

// ReadEndTokens returns every end token that the config files in some folders name. They often disagree.
func ReadEndTokens(dirs ...string) ([]int32, error) {
	var tokens []int32
	for _, dir := range dirs {
		for _, name := range []string{ConfigFile, generationFile} {
			var file struct {
				End  oneOrMany `json:"eos_token_id"`
				Text struct {
					End oneOrMany `json:"eos_token_id"`
				} `json:"text_config"`
			}
			if err := readJSON(filepath.Join(dir, name), &file); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			tokens = slices.Concat(tokens, file.End, file.Text.End)
		}
	}
	return tokens, nil
}

type oneOrMany []int32

func (ids *oneOrMany) UnmarshalJSON(text []byte) error {
	if text[0] != '[' && text[0] != 'n' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]int32)(ids))
}

func readJSON(path string, into any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func writeJSON(path string, value any) error {
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(text, '\n'), 0o644)
}
