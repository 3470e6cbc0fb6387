package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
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
}

// plainKeys are those that Forage reads, or that change nothing in what a saved adapter computes.
var plainKeys = []string{
	"peft_type", "task_type", "base_model_name_or_path", "revision", "r", "lora_alpha", "target_modules", "exclude_modules",
	"layers_to_transform", "layers_pattern", "auto_mapping", "inference_mode", "lora_dropout", "fan_in_fan_out", "ensure_weight_tying",
	"megatron_core", "qalora_group_size", "eva_config", "runtime_config", "peft_version",
}

// plainStarts are the values of init_lora_weights that leave the base model as it is. PiSSA's and OLoRA's do not.
var plainStarts = []string{"true", `"gaussian"`, `"eva"`, `"orthogonal"`}

var switchedOff = []string{"null", "false", "0", `""`, `"none"`, "[]", "{}"}

// ReadAdapter returns nil if dir holds no adapter.
func ReadAdapter(dir string) (*Adapter, error) {
	path, a := filepath.Join(dir, AdapterConfigFile), &Adapter{}
	switch err := readJSON(path, a); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case a.Type != "LORA" || a.Rank <= 0:
		return nil, fmt.Errorf("%s: only plain LoRA is supported, with a peft_type of LORA and an r above 0", path)
	}
	return a, checkPlain(path)
}

// checkPlain refuses any other key that is switched on, since PEFT keeps adding variants.
func checkPlain(path string) error {
	var keys map[string]any
	if err := readJSON(path, &keys); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		text, _ := json.Marshal(keys[key]) // which was JSON already
		isPlain := slices.Contains(plainKeys, key) || key == "init_lora_weights" && slices.Contains(plainStarts, string(text))
		if !isPlain && !slices.Contains(switchedOff, string(text)) {
			return fmt.Errorf("%s: only plain LoRA is supported, and not %s=%.60s: "+
				"merge the adapter with PEFT's merge_and_unload, and give the merged model", path, key, text)
		}
	}
	return nil
}

// WriteAdapter describes an adapter on the modules of these names, in every layer that has them.
func WriteAdapter(dir, base, revision string, rank int, alpha float64, modules []string) error {
	return writeJSON(filepath.Join(dir, AdapterConfigFile), Adapter{
		Type: "LORA", Task: "CAUSAL_LM", Base: base, Revision: revision, Rank: rank, Alpha: alpha, Modules: modules,
	})
}
