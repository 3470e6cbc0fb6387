package model

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/hub"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/tokenize"
)

// A Checkpoint is a model on disk that has been checked, but not loaded.
type Checkpoint struct {
	Architecture
	Tokenizer *tokenize.Tokenizer
	// EndTokens holds every end token that the config, generation config or tokenizer names.
	EndTokens []int32

	dir            string              // holds the config and tokenizer
	name, revision string              // how to find it again: a path, or a hub name and commit
	tensors        *checkpoint.Tensors // nil in a preview
	adapters       []adapter           // merged in order on loading
}

type adapter struct {
	*checkpoint.Adapter
	tensors *checkpoint.Tensors
}

var hubName = regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*(@.+)?$`)

// Find opens a checkpoint folder or a LoRA adapter's folder, or downloads a hub model
// named "owner/name" or "owner/name@revision". progress may be nil.
func Find(ctx context.Context, name string, progress io.Writer) (*Checkpoint, error) {
	return finder{ctx: ctx, progress: cmp.Or(progress, io.Discard)}.find(name, nil)
}

// Preview is Find that downloads no weights. What it returns can be planned for, but not loaded or fingerprinted.
func Preview(ctx context.Context, name string, progress io.Writer) (*Checkpoint, error) {
	c, err := finder{ctx: ctx, progress: cmp.Or(progress, io.Discard), skipsWeights: true}.find(name, nil)
	if err == nil {
		c.tensors = nil
	}
	return c, err
}

var errPreview = errors.New("the checkpoint is only a preview, without its weights: open it with Find")

type finder struct {
	ctx          context.Context
	progress     io.Writer
	skipsWeights bool // of a model on the hub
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
		return hub.WithoutWeights(f.ctx, name, f.progress)
	}
	return hub.Download(f.ctx, name, f.progress, func(configPath string) error {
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
		return openWhole(dir, true)
	}
	c, err := f.find(pinned(described.Base, described.Revision), adapters)
	if err != nil {
		return nil, fmt.Errorf("the base model of the adapter %s: %w", dir, err)
	}
	tensors, err := c.openAdapterWeights(dir, described)
	if err != nil {
		c.Close()
		return nil, err
	}
	c.name, c.revision = dir, ""
	c.adapters = append(c.adapters, adapter{described, tensors})
	return c, nil
}

// openAdapterWeights checks them against the model. An adapter may leave projections out, but not half of one.
func (c *Checkpoint) openAdapterWeights(dir string, a *checkpoint.Adapter) (*checkpoint.Tensors, error) {
	tensors, err := checkpoint.OpenTensors(filepath.Join(dir, checkpoint.AdapterWeightsFile))
	if err != nil {
		return nil, err
	}
	specs := transformer.Specs(c.layout().WithAdapter(a.Rank, a.Alpha).Adapters...)
	var present []checkpoint.Spec
	for pair := range slices.Chunk(specs, 2) {
		if tensors.Has(pair[0].Name) {
			present = append(present, pair...)
		}
	}
	return tensors, tensors.Match(present, nil)
}

func openWhole(dir string, hasWeights bool) (c *Checkpoint, err error) {
	c = &Checkpoint{dir: dir, name: dir}
	if c.Architecture, err = readArchitecture(dir); err != nil {
		return nil, err
	}
	if hasWeights {
		if err := c.openWeights(); err != nil {
			return nil, err
		}
	}
	if c.Tokenizer, c.EndTokens, err = readTokenizer(dir); err != nil {
		return nil, err
	}
	if tokens := c.Tokenizer.Size(); tokens > c.config.Vocabulary {
		c.Close()
		return nil, fmt.Errorf("%s: the tokenizer has %d tokens, but the model's vocab_size is only %d",
			dir, tokens, c.config.Vocabulary)
	}
	return c, nil
}

func (c *Checkpoint) openWeights() (err error) {
	if c.tensors, err = checkpoint.OpenWeights(c.dir); err != nil {
		return err
	}
	isRedundant := func(name string) bool {
		return strings.HasSuffix(name, "rotary_emb.inv_freq") || name == "lm_head.weight"
	}
	return c.tensors.Match(transformer.Specs(transformer.New(c.config, 0).Base()...), isRedundant)
}

func pinned(name, revision string) string {
	if revision == "" {
		return name
	}
	return name + "@" + revision
}

// Name returns what Find takes to open this very checkpoint, from any folder and at any later time.
func (c *Checkpoint) Name() string { return pinned(c.name, c.revision) }

// Fingerprint returns the SHA-256 of the files of weights, joined.
func (c *Checkpoint) Fingerprint() (string, error) {
	if c.tensors == nil {
		return "", errPreview
	}
	files := slices.Clone(c.tensors.Files)
	for _, a := range c.adapters {
		files = append(files, a.tensors.Files...)
	}
	return hashFiles(files...)
}

func hashFiles(files ...string) (string, error) {
	hash := sha256.New()
	for _, path := range files {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(hash, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// Close frees the tokenizer.
func (c *Checkpoint) Close() { c.Tokenizer.Close() }

func (c *Checkpoint) layout() *transformer.Weights {
	return transformer.New(c.config, c.Tokenizer.Size())
}

func (c *Checkpoint) source() transformer.Source {
	if c.tensors == nil {
		return func(*device.Programs, checkpoint.Spec) *device.Buffer { panic(errPreview) }
	}
	source := transformer.Stored(c.tensors)
	for _, a := range c.adapters {
		source = transformer.Merged(source, a.Adapter, a.tensors)
	}
	return source
}
