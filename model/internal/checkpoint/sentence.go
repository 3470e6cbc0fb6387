package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// The poolings, by sentence-transformers' names.
const (
	PoolMean  = "mean"
	PoolFirst = "cls"
	PoolLast  = "lasttoken"
)

// Poolings lists them.
var Poolings = []string{PoolMean, PoolFirst, PoolLast}

const (
	modulesFile   = "modules.json"
	poolingFolder = "1_Pooling"
	promptsFile   = "config_sentence_transformers.json"
)

// LengthFile has the limit in tokens, and says whether a text is put in lower case.
const LengthFile = "sentence_bert_config.json"

// SentenceFiles are those that sentence-transformers adds to a model. Any may be missing.
var SentenceFiles = []string{modulesFile, poolingFolder + "/" + ConfigFile, LengthFile, promptsFile}

// A Sentence is what those files say. What they leave out is zero.
type Sentence struct {
	Pooling                    string
	MaxTokens                  int
	LowersCase                 bool
	QueryPrefix, PassagePrefix string
}

// ReadSentence refuses a folder whose vectors are anything but pooled, and compared by their cosine. The model has so many positions.
func ReadSentence(dir string, positions int) (s Sentence, err error) {
	var file struct {
		MaxTokens  int               `json:"max_seq_length"`
		LowersCase bool              `json:"do_lower_case"`
		Prompts    map[string]string `json:"prompts"`
		Default    string            `json:"default_prompt_name"`
		Similarity string            `json:"similarity_fn_name"`
	}
	var tokenizer struct {
		MaxTokens float64 `json:"model_max_length"` // where a newer folder has its limit; 1e30 for none
	}
	var modules []sentenceModule
	targets := map[string]any{LengthFile: &file, promptsFile: &file, modulesFile: &modules, "tokenizer_config.json": &tokenizer}
	for name, into := range targets {
		if err := readJSON(filepath.Join(dir, name), into); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return s, err
		}
	}
	if file.MaxTokens == 0 && tokenizer.MaxTokens <= float64(positions) {
		file.MaxTokens = int(tokenizer.MaxTokens)
	}
	p := file.Prompts
	s = Sentence{
		MaxTokens: file.MaxTokens, LowersCase: file.LowersCase,
		QueryPrefix: cmp.Or(p["query"], p[file.Default]), PassagePrefix: cmp.Or(p["document"], p["passage"], p["corpus"], p[file.Default]),
	}
	isCosine := file.Similarity == "" || file.Similarity == "cosine"
	for _, module := range modules {
		switch kind := module.Type[strings.LastIndex(module.Type, ".")+1:]; {
		case kind == "Transformer" && module.Path == "":
		case kind == "Normalize":
			isCosine = true
		case kind == "Pooling":
			if s.Pooling, err = readPooling(filepath.Join(dir, module.Path, ConfigFile)); err != nil {
				return s, err
			}
		default:
			return s, fmt.Errorf("%s: the module %s is not supported, only a Transformer in the folder itself, Pooling and Normalize",
				filepath.Join(dir, modulesFile), module.Type)
		}
	}
	if !isCosine {
		return s, fmt.Errorf("%s: the similarity %q is not supported, only cosine", filepath.Join(dir, promptsFile), file.Similarity)
	}
	return s, nil
}

type sentenceModule struct{ Path, Type string }

// readPooling takes one name or a list of them, or the switches of an older folder.
func readPooling(path string) (string, error) {
	var file map[string]any
	if err := readJSON(path, &file); err != nil {
		return "", err
	}
	if file["include_prompt"] == false {
		return "", fmt.Errorf("%s: a pooling that leaves out the prompt is not supported", path)
	}
	var modes []string
	for _, key := range slices.Sorted(maps.Keys(file)) {
		if mode, isSwitch := strings.CutPrefix(key, "pooling_mode_"); isSwitch && file[key] == true {
			modes = append(modes, strings.TrimSuffix(strings.TrimSuffix(mode, "_tokens"), "_token"))
		}
	}
	if named := file["pooling_mode"]; named != nil {
		modes = strings.Fields(strings.Trim(fmt.Sprint(named), "[]"))
	}
	pooling := strings.Join(modes, "+")
	if !slices.Contains(Poolings, pooling) {
		return "", fmt.Errorf("%s: the pooling %q is not supported, only %s", path, pooling, strings.Join(Poolings, ", "))
	}
	return pooling, nil
}
