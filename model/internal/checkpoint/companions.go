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

// processorFiles describe how a model that also sees images prepares them. Without them, vLLM refuses to load it.
var processorFiles = []string{"preprocessor_config.json", "video_preprocessor_config.json", "processor_config.json"}

var torchNames = map[dtypes.DType]string{dtypes.Float32: "float32", dtypes.Float16: "float16", dtypes.BFloat16: "bfloat16"}

// Companions are all of a model but its weights.
type Companions struct {
	ConfigDir, TokenizerDir string
	Config                  Config
	EndTokens               []int32
}

// Write writes them for a model derived from theirs. The generation config stops where Forage does, and drops the original's sampling
// defaults, under which the model was not trained.
func (c Companions) Write(to string, weights dtypes.DType) error {
	if err := errors.Join(copyAny(tokenizerFiles, c.TokenizerDir, to), copyAny(processorFiles, c.ConfigDir, to)); err != nil {
		return err
	}
	var config map[string]any
	if err := readJSON(filepath.Join(c.ConfigDir, ConfigFile), &config); err != nil {
		return err
	}
	text := config
	if c.Config.IsNested {
		text, _ = config["text_config"].(map[string]any) // as ReadConfig has found it
	}
	for _, keys := range []map[string]any{config, text} {
		keys["dtype"], keys["torch_dtype"] = torchNames[weights], torchNames[weights] // for transformers 5 and 4
		keys["tie_word_embeddings"] = c.Config.TiedHead
	}
	c.Config.AddedYaRN.addTo(text)
	if c.Config.IsRecurrent == nil { // transformers 4 has no such model
		addRopeForTransformers4(text)
	}
	if err := writeJSON(filepath.Join(to, ConfigFile), config); err != nil {
		return err
	}
	generation := map[string]any{
		"eos_token_id": c.EndTokens, "bos_token_id": text["bos_token_id"], "pad_token_id": text["pad_token_id"],
	}
	maps.DeleteFunc(generation, func(_ string, id any) bool { return id == nil })
	return writeJSON(filepath.Join(to, generationFile), generation)
}

// copyAny copies those of some files that exist.
func copyAny(names []string, from, to string) error {
	for _, name := range names {
		text, err := os.ReadFile(filepath.Join(from, name))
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
	return nil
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
