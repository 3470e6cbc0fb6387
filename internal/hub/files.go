package hub

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

const (
	configFile    = "config.json"
	tokenizerFile = "tokenizer.json"
	weightsFile   = "model.safetensors"
	indexFile     = "model.safetensors.index.json"
)

var optionalFiles = []string{"generation_config.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"}

// processorFiles are optional too, and only a model that also sees images has them.
var processorFiles = []string{"preprocessor_config.json", "video_preprocessor_config.json", "processor_config.json"}

// smallFiles lists what is fetched beside the config in dir, and before its weights.
func smallFiles(dir string) []string {
	var config struct {
		Vision any `json:"vision_config"`
	}
	text, _ := os.ReadFile(filepath.Join(dir, configFile)) // which has been read before, and its faults reported
	if json.Unmarshal(text, &config) == nil && config.Vision != nil {
		return slices.Concat(optionalFiles, processorFiles, []string{tokenizerFile})
	}
	return slices.Concat(optionalFiles, []string{tokenizerFile})
}

// complete reports whether a model can be loaded from dir.
func complete(dir string) bool {
	missing := func(name string) bool { return !exists(filepath.Join(dir, name)) }
	if missing(configFile) || missing(tokenizerFile) {
		return false
	}
	if !missing(weightsFile) {
		return true
	}
	shards, err := shardNames(dir)
	return err == nil && !slices.ContainsFunc(shards, missing)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// shardNames reads the index in dir.
func shardNames(dir string) ([]string, error) {
	path := filepath.Join(dir, indexFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var index struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	if err := json.Unmarshal(data, &index); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	names := slices.Compact(slices.Sorted(maps.Values(index.WeightMap)))
	if len(names) == 0 {
		return nil, fmt.Errorf("%s lists no shards", path)
	}
	for _, name := range names {
		if name != filepath.Base(name) || filepath.Ext(name) != ".safetensors" {
			return nil, fmt.Errorf("%s lists %q, which is not a safetensors file beside it", path, name)
		}
	}
	return names, nil
}
