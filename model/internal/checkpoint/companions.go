package checkpoint

import (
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

// WriteCompanions writes everything but the weights of a model derived from the one in
// from. The generation config stops where Forage does, and drops the original's sampling
// defaults, under which the model was not trained.
func WriteCompanions(from, to string, weights dtypes.DType, endTokens []int32) error {
	for _, name := range tokenizerFiles {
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
	var config map[string]any
	if err := readJSON(filepath.Join(from, ConfigFile), &config); err != nil {
		return err
	}
	for _, key := range []string{"dtype", "torch_dtype"} { // transformers 5 and 4
		config[key] = torchNames[weights]
	}
	if err := writeJSON(filepath.Join(to, ConfigFile), config); err != nil {
		return err
	}
	generation := map[string]any{"eos_token_id": endTokens, "bos_token_id": config["bos_token_id"], "pad_token_id": config["pad_token_id"]}
	maps.DeleteFunc(generation, func(_ string, id any) bool { return id == nil })
	return writeJSON(filepath.Join(to, generationFile), generation)
}
