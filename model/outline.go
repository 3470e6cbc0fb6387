package model

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/hub"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/tokenize"
)

// An Outline is what is needed of a model, of any architecture, to sample it on a server. Close its Tokenizer.
type Outline struct {
	Tokenizer *tokenize.Tokenizer
	EndTokens []int32
	Base      string // the hub name, without a revision, or the folder of the whole weights
	Adapter   string // the folder of a LoRA adapter on them, if any

	dir string // of the base
}

// FindOutline is Find for a model whose weights are neither downloaded nor read.
func FindOutline(ctx context.Context, name string, progress io.Writer) (o Outline, err error) {
	return Finder{Progress: progress}.Outline(ctx, name)
}

// Outline is FindOutline.
func (f Finder) Outline(ctx context.Context, name string) (o Outline, err error) {
	for {
		info, err := locate(name)
		if err != nil {
			return o, err
		}
		dir, err := filepath.Abs(name)
		o.Base = dir
		if info == nil {
			o.Base, _, _ = strings.Cut(name, "@")
			dir, err = hub.WithoutWeights(ctx, name, f.progress())
		}
		if err != nil {
			return o, notOnHub(name, err)
		}
		switch adapter, err := checkpoint.ReadAdapter(dir); {
		case err != nil:
			return o, err
		case adapter == nil:
			o.dir = dir
			if o.Adapter != "" && f.hasOwnTokenizer(o.Adapter) {
				dir = o.Adapter
			}
			o.Tokenizer, o.EndTokens, err = readTokenizer(o.dir, dir)
			return o, err
		case o.Adapter != "":
			return o, fmt.Errorf("%s is an adapter on another adapter, which a server cannot load: "+
				"merge them with forage export, and serve the result", o.Adapter)
		default:
			o.Adapter = dir
			name, _ = f.baseOf(dir, adapter)
		}
	}
}

// CopyAdapter writes the adapter into an existing folder.
func (o Outline) CopyAdapter(dir string) error { return copyAdapter(o.Adapter, dir) }

// Fingerprint tells models apart: by the commit of one on the hub, and by the weights that are at hand.
func (o Outline) Fingerprint() (string, error) {
	var files []string
	if o.dir == o.Base {
		files, _ = fs.Glob(os.DirFS(o.dir), "*.safetensors") // the pattern is well formed
		for i, name := range files {
			files[i] = filepath.Join(o.dir, name)
		}
	}
	if o.Adapter != "" {
		files = append(files, filepath.Join(o.Adapter, checkpoint.AdapterWeightsFile))
	}
	hash, err := hashFiles(files...)
	return filepath.Base(o.dir) + " " + hash, err
}

// readTokenizer also returns every end token that the config, generation config or tokenizer names.
func readTokenizer(configDir, dir string) (*tokenize.Tokenizer, []int32, error) {
	ends, err := checkpoint.ReadEndTokens(configDir, dir)
	if err != nil {
		return nil, nil, err
	}
	tokenizer, err := tokenize.Load(dir)
	if err != nil {
		return nil, nil, err
	}
	if token, named := tokenizer.EndToken(); named {
		ends = append(ends, token)
	}
	slices.Sort(ends)
	return tokenizer, slices.Compact(ends), nil
}
