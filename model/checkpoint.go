package model

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/internal/arch"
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

	dir            string              // holds the config
	tokenizerDir   string              // is that too, unless an adapter has its own
	name, revision string              // how to find it again: a path, or a hub name and commit
	tensors        *checkpoint.Tensors // nil in a preview
	adapters       []adapter           // merged in order on loading
}

type adapter struct {
	*checkpoint.Adapter
	tensors *checkpoint.Tensors
}

var errPreview = errors.New("the checkpoint is only a preview, without its weights: open it with Find")

// openAdapterWeights checks them against the model. An adapter may leave projections out, but not half of one.
func (c *Checkpoint) openAdapterWeights(dir string, a *checkpoint.Adapter) (*checkpoint.Tensors, error) {
	tensors, err := checkpoint.OpenTensors(filepath.Join(dir, checkpoint.AdapterWeightsFile))
	if err != nil {
		return nil, err
	}
	var present []checkpoint.Spec
	for _, spec := range transformer.Specs(c.layout().Layers...) {
		if len(spec.Dims) != 2 {
			continue
		}
		if pair := arch.Factors(spec.Prefixed(checkpoint.AdapterPrefix), a.Rank); tensors.Has(pair[0].Name) {
			present = append(present, pair...)
		}
	}
	for _, module := range []string{"lm_head", "model.embed_tokens"} {
		prefix := checkpoint.AdapterPrefix + module
		if tensors.Has(prefix+".lora_A.weight") || tensors.Has(prefix+".lora_embedding_A") {
			return tensors, fmt.Errorf("%s: LoRA is supported on the layers' projections, and not on %s: "+
				"merge the adapter with PEFT's merge_and_unload, and give the merged model", dir, module)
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
	if err := c.openTokenizer(dir); err != nil {
		return nil, err
	}
	return c, nil
}

// openTokenizer replaces any that the checkpoint has.
func (c *Checkpoint) openTokenizer(dir string) error {
	tokenizer, ends, err := readTokenizer(c.dir, dir)
	if err != nil {
		return err
	}
	if tokens := tokenizer.Size(); tokens > c.config.Vocabulary {
		tokenizer.Close()
		return fmt.Errorf("%s: the tokenizer has %d tokens, but the model's vocab_size is only %d", dir, tokens, c.config.Vocabulary)
	}
	if c.Tokenizer != nil {
		c.Tokenizer.Close()
	}
	c.Tokenizer, c.EndTokens = tokenizer, ends
	c.tokenizerDir = dir
	return nil
}

func (c *Checkpoint) openWeights() (err error) {
	if c.tensors, err = checkpoint.OpenWeights(c.dir); err != nil {
		return err
	}
	if err := c.tensors.SettleHead(&c.config); err != nil {
		return err
	}
	isUnused := func(name string) bool {
		return strings.HasSuffix(name, "rotary_emb.inv_freq") || name == checkpoint.HeadName || checkpoint.IsCarried(name)
	}
	return c.tensors.Match(transformer.Specs(transformer.New(c.config, 0).Base()...), isUnused)
}

func (c *Checkpoint) companions() checkpoint.Companions {
	return checkpoint.Companions{ConfigDir: c.dir, TokenizerDir: c.tokenizerDir, Config: c.config, EndTokens: c.EndTokens}
}

// storedLayout is that of the whole weights as they came.
func (c *Checkpoint) storedLayout() checkpoint.Layout {
	if c.tensors == nil {
		return checkpoint.Layout{IsNested: c.config.IsNested}
	}
	return c.tensors.Layout()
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
	size := 0
	for _, path := range files {
		if info, err := os.Stat(path); err == nil { // opening it reports what is wrong
			size += int(info.Size())
		}
	}
	hashing := progress.Start("Hashing weights", size, progress.Bytes)
	defer hashing.End()
	hash := sha256.New()
	for _, path := range files {
		file, err := os.Open(path)
		if err != nil {
			return "", err
		}
		_, err = io.Copy(io.MultiWriter(hash, hashing), file)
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
