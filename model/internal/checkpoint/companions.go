package checkpoint

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/gomlx/compute/dtypes"
)

// tokenizerFiles are the files that describe a tokenizer. Only the first is always there.
var tokenizerFiles = []string{"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"}

var torchNames = map[dtypes.DType]string{dtypes.Float32: "float32", dtypes.Float16: "float16", dtypes.BFloat16: "bfloat16"}

// Companions are all of a model but its weights.
type Companions struct {
	ConfigDir, TokenizerDir string
	TiedHead                bool
	EndTokens               []int32
}

// Write writes them for a model derived from theirs. The generation config stops where Forage does, and drops the original's sampling
// defaults, under which the model was not trained.
func (c Companions) Write(to string, weights dtypes.DType) error {
	for _, name := range tokenizerFiles {
		text, err := os.ReadFile(filepath.Join(c.TokenizerDir, name))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(to, name), text, 0o644); err != nil {
			return err
		}
	}
	var config map[string]any
	if err := readJSON(filepath.Join(c.ConfigDir, ConfigFile), &config); err != nil {
		return err
	}
	for _, key := range []string{"dtype", "torch_dtype"} { // transformers 5 and 4
		config[key] = torchNames[weights]
	}
	config["tie_word_embeddings"] = c.TiedHead
	addRopeForTransformers4(config)
	if err := writeJSON(filepath.Join(to, ConfigFile), config); err != nil {
		return err
	}
	generation := map[string]any{
		"eos_token_id": c.EndTokens, "bos_token_id": config["bos_token_id"], "pad_token_id": config["pad_token_id"],
	}
	maps.DeleteFunc(generation, func(_ string, id any) bool { return id == nil })
	return writeJSON(filepath.Join(to, generationFile), generation)
}

// addRopeForTransformers4 repeats rope_parameters under the older keys. Without them, that release takes a base of 10,000 in silence.
func addRopeForTransformers4(config map[string]any) {
	parameters, _ := config["rope_parameters"].(map[string]any)
	if parameters == nil || config["rope_scaling"] != nil {
		return
	}
	scaling := maps.Clone(parameters)
	if theta := scaling["rope_theta"]; theta != nil {
		config["rope_theta"] = theta
	}
	delete(scaling, "rope_theta")
	if kind := cmp.Or(scaling["rope_type"], scaling["type"], "default"); kind != "default" {
		config["rope_scaling"] = scaling
	}
}

// HasTokenizer reports whether dir holds a whole tokenizer, and whether it holds any file of one.
func HasTokenizer(dir string) (isWhole, hasPart bool) {
	for i, name := range tokenizerFiles {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return i == 0, true
		}
	}
	return false, false
}
