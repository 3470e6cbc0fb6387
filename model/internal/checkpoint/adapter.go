package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// The names that PEFT gives to a LoRA adapter's files and tensors.
const (
	AdapterConfigFile  = "adapter_config.json"
	AdapterWeightsFile = "adapter_model.safetensors"
	AdapterPrefix      = "base_model.model."
)

// Adapter describes a LoRA adapter in PEFT's format.
type Adapter struct {
	Type     string  `json:"peft_type"`
	Task     string  `json:"task_type"`
	Base     string  `json:"base_model_name_or_path"`
	Revision string  `json:"revision,omitempty"`
	Rank     int     `json:"r"`
	Alpha    float64 `json:"lora_alpha"`
	Modules  any     `json:"target_modules"`

	// Variants that change the scale.
	Stabilised bool           `json:"use_rslora,omitempty"`
	Alphas     map[string]any `json:"alpha_pattern,omitempty"`
}

// ReadAdapter returns nil if dir holds no adapter.
func ReadAdapter(dir string) (*Adapter, error) {
	path, a := filepath.Join(dir, AdapterConfigFile), &Adapter{}
	switch err := readJSON(path, a); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case a.Type != "LORA" || a.Rank <= 0 || a.Stabilised || len(a.Alphas) > 0:
		return nil, fmt.Errorf("%s: only plain LoRA is supported: peft_type LORA, r above 0, no use_rslora or alpha_pattern", path)
	}
	return a, nil
}

// WriteAdapter describes an adapter on every projection of the base model.
func WriteAdapter(dir, base, revision string, rank int, alpha float64) error {
	return writeJSON(filepath.Join(dir, AdapterConfigFile), Adapter{
		Type: "LORA", Task: "CAUSAL_LM", Base: base, Revision: revision, Rank: rank, Alpha: alpha,
		Modules: []string{"q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"},
	})
}
