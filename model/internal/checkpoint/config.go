// Package checkpoint reads and writes the files of a Hugging Face model.
package checkpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
)

// ConfigFile names the architecture's description in a checkpoint.
const ConfigFile = "config.json"

const generationFile = "generation_config.json"

// Config describes a Qwen2, Qwen3 or Llama model.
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

	QKVBias, QKNorm bool      `json:"-"`
	Frequencies     []float32 `json:"-"` // of the rotary embedding, in radians a position
}

// configFile adds the keys that are checked or converted, and not kept.
type configFile struct {
	Config
	Activation    string          `json:"hidden_act"`
	SlidingWindow bool            `json:"use_sliding_window"`
	Quantization  *map[string]any `json:"quantization_config"`
	RopeTheta     float64         `json:"rope_theta"`
	RopeScaling   *rope           `json:"rope_scaling"`    // transformers 4
	Rope          *rope           `json:"rope_parameters"` // transformers 5
}

// ReadConfig reads a config.json, and refuses a model that would not be computed exactly.
func ReadConfig(path string) (Config, error) {
	file := configFile{Config: Config{NormEpsilon: 1e-6}, Activation: "silu", RopeTheta: 10000}
	err := readJSON(path, &file)
	// Another architecture's keys may have other types, and its name is the better message.
	if _, mistyped := errors.AsType[*json.UnmarshalTypeError](err); err != nil && (!mistyped || file.isSupported()) {
		return Config{}, err
	}
	config, err := file.resolve()
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func (f configFile) isSupported() bool {
	return slices.Contains([]string{"qwen2", "qwen3", "llama"}, f.ModelType)
}

func (f configFile) resolve() (Config, error) {
	c := f.Config
	switch {
	case !f.isSupported():
		return c, fmt.Errorf("the architecture %q is not supported: Forage runs qwen2 (Qwen2 and Qwen2.5), qwen3 and llama", c.ModelType)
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
	}
	c.KVHeads = cmp.Or(c.KVHeads, c.Heads)
	c.HeadDim = cmp.Or(c.HeadDim, c.Width/c.Heads)
	if c.KVHeads < 0 || c.Heads%c.KVHeads != 0 || c.HeadDim <= 0 || c.HeadDim%2 != 0 {
		return c, fmt.Errorf("num_attention_heads (%d) must be a multiple of num_key_value_heads (%d), "+
			"and head_dim (%d) positive and even", c.Heads, c.KVHeads, c.HeadDim)
	}
	rotation := cmp.Or(f.RopeScaling, f.Rope, &rope{})
	if rotation.Theta == 0 {
		rotation.Theta = f.RopeTheta
	}
	var err error
	c.Frequencies, err = rotation.frequencies(c.HeadDim)
	return c, err
}

type rope struct {
	Type       string  `json:"rope_type"`
	OldType    string  `json:"type"`
	Theta      float64 `json:"rope_theta"`
	Factor     float64 `json:"factor"`
	LowFactor  float64 `json:"low_freq_factor"`
	HighFactor float64 `json:"high_freq_factor"`
	Original   float64 `json:"original_max_position_embeddings"`
}

func (r *rope) frequencies(headDim int) ([]float32, error) {
	kind := cmp.Or(r.Type, r.OldType, "default")
	frequencies := make([]float32, headDim/2)
	for i := range frequencies {
		frequency := math.Pow(r.Theta, -float64(2*i)/float64(headDim))
		switch kind {
		case "default":
		case "linear":
			frequency /= r.Factor
		case "llama3":
			// Slow rotations are stretched, fast ones kept, and those between blended.
			turns := r.Original * frequency / (2 * math.Pi)
			kept := min(max((turns-r.LowFactor)/(r.HighFactor-r.LowFactor), 0), 1)
			frequency *= kept + (1-kept)/r.Factor
		default:
			return nil, fmt.Errorf("the RoPE scaling %q is not supported, only linear and llama3", kind)
		}
		if math.IsNaN(frequency) || math.IsInf(frequency, 0) {
			return nil, fmt.Errorf("the parameters of the RoPE scaling %q are incomplete", kind)
		}
		frequencies[i] = float32(frequency)
	}
	return frequencies, nil
}

// ReadEndTokens returns every end token that the config files in some folders name. They often disagree.
func ReadEndTokens(dirs ...string) ([]int32, error) {
	var tokens []int32
	for _, dir := range dirs {
		for _, name := range []string{ConfigFile, generationFile} {
			var file struct {
				End oneOrMany `json:"eos_token_id"`
			}
			if err := readJSON(filepath.Join(dir, name), &file); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
			tokens = append(tokens, file.End...)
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
