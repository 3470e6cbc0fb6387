package model

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/forage/forage/internal/hub"
	"github.com/forage/forage/model/internal/checkpoint"
)

var hubName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*(@.+)?$`)

// Find opens a checkpoint folder or a LoRA adapter's folder, or downloads a hub model
// named "owner/name" or "owner/name@revision". progress may be nil.
func Find(ctx context.Context, name string, progress io.Writer) (*Checkpoint, error) {
	return Finder{Progress: progress}.Find(ctx, name)
}

// Preview is Find that downloads no weights. What it returns can be planned for, but not loaded or fingerprinted.
func Preview(ctx context.Context, name string, progress io.Writer) (*Checkpoint, error) {
	return Finder{Progress: progress}.Preview(ctx, name)
}

// A Finder is the Find functions for adapters whose base models may have moved or changed.
type Finder struct {
	Progress io.Writer // takes downloads' progress, and warnings
	// Base, if set, is given each adapter's folder and the base model that its config names. It returns the one to use,
	// and the Fingerprint that this must have, if that is known.
	Base func(adapter, named string) (base, fingerprint string)
	// YaRN, unless it is 0, stretches the model's context by this factor. What is saved or exported of the model keeps that.
	YaRN float64
}

// Find is the package's Find.
func (f Finder) Find(ctx context.Context, name string) (*Checkpoint, error) {
	return finder{Finder: f, ctx: ctx}.open(name)
}

// Preview is the package's Preview.
func (f Finder) Preview(ctx context.Context, name string) (*Checkpoint, error) {
	c, err := finder{Finder: f, ctx: ctx, skipsWeights: true}.open(name)
	if err == nil {
		c.tensors = nil
	}
	return c, err
}

func (f Finder) progress() io.Writer { return cmp.Or(f.Progress, io.Discard) }

func (f Finder) warn(format string, args ...any) {
	_, _ = fmt.Fprintf(f.progress(), "Warning: "+format+"\n", args...)
}

func (f Finder) baseOf(dir string, a *checkpoint.Adapter) (name, fingerprint string) {
	name = a.Base
	if _, err := os.Stat(name); err != nil && hubName.MatchString(name) { // a folder has no revisions, though Unsloth names one
		name = pinned(name, a.Revision)
	}
	if f.Base == nil {
		return name, ""
	}
	return f.Base(dir, name)
}

type finder struct {
	Finder
	ctx          context.Context
	skipsWeights bool // of a model on the hub
}

func (f finder) open(name string) (*Checkpoint, error) {
	c, err := f.find(name, nil)
	if err != nil {
		return nil, err
	}
	if err := c.stretch(name, f.YaRN); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// find opens the base model of the adapters in these folders.
func (f finder) find(name string, adapters []os.FileInfo) (*Checkpoint, error) {
	switch info, err := locate(name); {
	case err != nil:
		return nil, err
	case info != nil && slices.ContainsFunc(adapters, func(a os.FileInfo) bool { return os.SameFile(a, info) }):
		return nil, ownBaseError(name)
	case info != nil:
		return f.openFolder(name, append(adapters, info))
	}
	dir, err := f.download(name)
	if err != nil {
		return nil, notOnHub(name, err)
	}
	c, err := openWhole(dir, !f.skipsWeights)
	if err != nil {
		return nil, err
	}
	c.name, _, _ = strings.Cut(name, "@")
	c.revision = filepath.Base(dir)
	return c, nil
}

func (f finder) download(name string) (dir string, err error) {
	if f.skipsWeights {
		return hub.WithoutWeights(f.ctx, name, f.progress())
	}
	return hub.Download(f.ctx, name, f.progress(), func(configPath string) error {
		_, err := checkpoint.ReadConfig(configPath)
		return err
	})
}

// locate describes the folder that a name stands for, or returns nil for a hub name.
func locate(name string) (os.FileInfo, error) {
	switch info, err := os.Stat(name); {
	case err == nil && info.IsDir():
		return info, nil
	case err == nil:
		return nil, fmt.Errorf("%s is a file: name the folder that holds the model", name)
	case !hubName.MatchString(name):
		return nil, fmt.Errorf("%s is not a folder, nor a hub name such as Qwen/Qwen2.5-3B-Instruct", name)
	}
	return nil, nil
}

func notOnHub(name string, err error) error {
	if _, statErr := os.Stat(filepath.Dir(name)); statErr == nil { // a mistyped path, most likely
		return fmt.Errorf("there is no folder %s, and it cannot be downloaded from the Hugging Face Hub either: %w", name, err)
	}
	return err
}

func (f finder) openFolder(dir string, adapters []os.FileInfo) (*Checkpoint, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	described, err := checkpoint.ReadAdapter(dir)
	if err != nil {
		return nil, err
	}
	if described == nil {
		f.warnOfVerlsAdapter(dir)
		return openWhole(dir, true)
	}
	base, fingerprint := f.baseOf(dir, described)
	if base == "" {
		return nil, fmt.Errorf("the adapter %s names no base model: give one by --base", dir)
	}
	c, err := f.find(base, adapters)
	if err != nil {
		return nil, fmt.Errorf("the base model of the adapter %s, which --base can name if it has moved: %w", dir, err)
	}
	if err := f.addAdapter(c, dir, described, fingerprint); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// warnOfVerlsAdapter is for what verl's model merger writes, where transformers too loads only the untrained base.
func (f Finder) warnOfVerlsAdapter(dir string) {
	inner := filepath.Join(dir, "lora_adapter")
	if _, err := os.Stat(filepath.Join(inner, checkpoint.AdapterConfigFile)); err == nil {
		f.warn("%s is an adapter, which is not applied unless you name that folder as the model.", inner)
	}
}

func (f finder) addAdapter(c *Checkpoint, dir string, described *checkpoint.Adapter, baseFingerprint string) error {
	if baseFingerprint != "" && !f.skipsWeights {
		found, err := c.Fingerprint()
		if err != nil {
			return err
		}
		if found != baseFingerprint {
			return fmt.Errorf("%s is not the model that the adapter %s was trained on: restore it, or name the right one by --base",
				c.Name(), dir)
		}
	}
	tensors, err := c.openAdapterWeights(dir, described)
	if err != nil {
		return err
	}
	if described.Alpha == 0 {
		f.warn("%s has a lora_alpha of 0, so it changes nothing. verl saves it so: put the one that was trained with into its %s.",
			dir, checkpoint.AdapterConfigFile)
	}
	if err := c.stretchAsTrained(dir); err != nil {
		return err
	}
	c.name, c.revision = dir, ""
	c.adapters = append(c.adapters, adapter{described, tensors})
	if !f.hasOwnTokenizer(dir) {
		return nil
	}
	return c.openTokenizer(dir)
}

// hasOwnTokenizer reports an adapter that was saved with the tokenizer that it was trained with.
func (f Finder) hasOwnTokenizer(adapter string) bool {
	isWhole, hasPart := checkpoint.HasTokenizer(adapter)
	if hasPart && !isWhole {
		f.warn("%s has files of a tokenizer but no tokenizer.json, so its base model's tokenizer and chat template are used.", adapter)
	}
	return isWhole
}
