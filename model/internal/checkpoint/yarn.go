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

type yarnFile struct {
	Version int     `json:"version"`
	Factor  float64 `json:"factor"`
}

// WriteYaRN writes nothing for a factor of 0.
func WriteYaRN(dir string, factor float64) error {
	if factor == 0 {
		return nil
	}
	return writeJSON(filepath.Join(dir, YaRNFile), yarnFile{yarnVersion, factor})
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
	return file.Factor, nil
}
