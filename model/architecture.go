package model

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/hub"
	"github.com/forage/forage/model/internal/checkpoint"
)

// An Architecture is what a model's config says, which is all that Fit needs to know of it.
type Architecture struct{ config checkpoint.Config }

// MaxContext returns the longest sequence that the model was made for.
func (a Architecture) MaxContext() int { return a.config.MaxPositions }

// mostStacked bounds a chain of adapters, which could be a circle.
const mostStacked = 64

// FindArchitecture is Find for the config alone. Nothing else is downloaded, or need exist.
func FindArchitecture(ctx context.Context, name string, progress io.Writer) (a Architecture, err error) {
	return Finder{Progress: progress}.Architecture(ctx, name)
}

// Architecture is FindArchitecture.
func (f Finder) Architecture(ctx context.Context, name string) (a Architecture, err error) {
	for range mostStacked {
		info, err := locate(name)
		if err != nil {
			return a, err
		}
		if info == nil {
			path, err := hub.Config(ctx, name, f.progress())
			if err != nil {
				return a, notOnHub(name, err)
			}
			return readArchitecture(filepath.Dir(path))
		}
		adapter, err := checkpoint.ReadAdapter(name)
		if err != nil {
			return a, err
		}
		if adapter == nil {
			return readArchitecture(name)
		}
		name, _ = f.baseOf(name, adapter)
	}
	return a, ownBaseError(name)
}

func ownBaseError(adapter string) error {
	return fmt.Errorf("%s is its own base model: correct base_model_name_or_path in its %s", adapter, checkpoint.AdapterConfigFile)
}

func readArchitecture(dir string) (a Architecture, err error) {
	a.config, err = checkpoint.ReadConfig(filepath.Join(dir, checkpoint.ConfigFile))
	if errors.Is(err, os.ErrNotExist) {
		err = fmt.Errorf("%s is not a model: it has no %s", dir, checkpoint.ConfigFile)
	}
	return a, err
}
