package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
)

// YaRNFile lies beside an adapter that was trained with YaRN switched on, since PEFT's own files have no place to say so.
const YaRNFile = "yarn.json"

const yarnVersion = 1

// yarnFile is what vLLM takes as --hf-overrides, with a version.
type yarnFile struct {
	Version int `json:"version"`
	Rope    struct {
		Type     string  `json:"rope_type"`
		Theta    float64 `json:"rope_theta"`
		Factor   float64 `json:"factor"`
		Original int     `json:"original_max_position_embeddings"`
	} `json:"rope_parameters"`
}

// WriteYaRN writes nothing unless it was switched on.
func WriteYaRN(dir string, c Config) error {
	if c.AddedYaRN.Factor == 0 {
		return nil
	}
	file := yarnFile{Version: yarnVersion}
	file.Rope.Type, file.Rope.Theta = yarn, c.rope.Theta
	file.Rope.Factor, file.Rope.Original = c.AddedYaRN.Factor, c.AddedYaRN.Original
	return writeJSON(filepath.Join(dir, YaRNFile), file)
}

// ReadYaRN returns the factor that an adapter was trained with, or 0.
func ReadYaRN(dir string) (factor float64, err error) {
	var file yarnFile
	path := filepath.Join(dir, YaRNFile)
	switch err := readJSON(path, &file); {
	case errors.Is(err, fs.ErrNotExist):
		return 0, nil
	case err != nil:
		return 0, err
	case file.Version != yarnVersion:
		return 0, fmt.Errorf("%s has format version %d, which this release of Forage cannot read", path, file.Version)
	}
	return file.Rope.Factor, nil
}
