// Package memo keeps costly results on disk, a file each.
package memo

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/whole"
)

const version = 1

type entry[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

// Do returns the value stored in dir under key, or else computes and stores it. Errors are not
// stored, and nothing is if dir is "". Callers with one key each compute: were one to wait for
// another, a sampler that moves in lockstep would wait for it for ever.
func Do[T any](dir string, key any, compute func() (T, error)) (value T, wasStored bool, err error) {
	if dir == "" {
		value, err = compute()
		return value, false, err
	}
	encoded, err := json.Marshal(key)
	if err != nil {
		return value, false, fmt.Errorf("encoding a cache key: %w", err)
	}
	name := fmt.Sprintf("%x.json", sha256.Sum256(encoded))
	path := filepath.Join(dir, name[:2], name)

	contents, err := os.ReadFile(path)
	switch {
	case err == nil:
		if err := decode(contents, &value); err != nil {
			return value, false, fmt.Errorf("the cache entry %s %w: remove it, or use another cache", path, err)
		}
		return value, true, nil
	case !errors.Is(err, fs.ErrNotExist):
		return value, false, fmt.Errorf("reading the cache: %w", err)
	}
	if value, err = compute(); err != nil {
		return value, false, err
	}
	if err := store(path, entry[T]{version, value}); err != nil {
		return value, false, fmt.Errorf("writing to the cache: %w", err)
	}
	return value, false, nil
}

func decode(contents []byte, value any) error {
	var e entry[json.RawMessage]
	if err := json.Unmarshal(contents, &e); err != nil {
		return fmt.Errorf("is damaged (%w)", err)
	}
	if e.Version != version {
		return fmt.Errorf("has version %d, and only version %d can be read", e.Version, version)
	}
	if err := json.Unmarshal(e.Value, value); err != nil {
		return fmt.Errorf("is damaged (%w)", err)
	}
	return nil
}

func store(path string, e any) error {
	contents, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return whole.Replace(path, append(contents, '\n'))
}
