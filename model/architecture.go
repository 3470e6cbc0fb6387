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
func (f Finder) Architecture(ctx context.Context, name string) (Architecture, error) {
	a, adapters, err := f.baseArchitecture(ctx, name)
	if err != nil {
		return a, err
	}
	for _, adapter := range adapters {
		if err := a.stretchAsTrained(adapter); err != nil {
			return a, err
		}
	}
	err = a.stretch(name, f.YaRN)
	return a, err
}

func (a *Architecture) stretch(name string, factor float64) error {
	if err := a.config.Stretch(factor); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

func (a *Architecture) stretchAsTrained(adapter string) error {
	factor, err := checkpoint.ReadYaRN(adapter)
	if err != nil {
		return err
	}
	return a.stretch(adapter, factor)
}

// baseArchitecture also returns the folders of the adapters on the way.
func (f Finder) baseArchitecture(ctx context.Context, name string) (a Architecture, adapters []string, err error) {
	for range mostStacked {
		dir, err := f.configFolder(ctx, name)
		if err != nil {
			return a, nil, err
		}
		adapter, err := checkpoint.ReadAdapter(dir)
		if err != nil {
			return a, nil, err
		}
		if adapter == nil {
			a, err = readArchitecture(dir)
			return a, adapters, err
		}
		adapters = append(adapters, dir)
		name, _ = f.baseOf(dir, adapter)
	}
	return a, nil, ownBaseError(name)
}

func (f Finder) configFolder(ctx context.Context, name string) (string, error) {
	if info, err := locate(name); err != nil || info != nil {
		return name, err
	}
	path, err := hub.Config(ctx, name, f.progress())
	if err != nil {
		return "", notOnHub(name, err)
	}
	return filepath.Dir(path), nil
}

func ownBaseError(adapter string) error {
	return fmt.Errorf("%s is its own base model: correct base_model_name_or_path in its %s", adapter, checkpoint.AdapterConfigFile)
}

func readArchitecture(dir string) (a Architecture, err error) {
	a.config, err = checkpoint.ReadConfig(filepath.Join(dir, checkpoint.ConfigFile))
	if errors.Is(err, os.ErrNotExist) {
		err = notAModel(dir)
	}
	return a, err
}

func notAModel(dir string) error {
	return fmt.Errorf("%s is not a model: it has no %s", dir, checkpoint.ConfigFile)
}
