package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/forage/forage/internal/hub"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/encoder"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/tokenize"
)

// An EncoderArchitecture is what the config of an encoder or a reranker says, which is all that a plan needs.
type EncoderArchitecture struct{ config checkpoint.EncoderConfig }

// Width is how many numbers a vector has.
func (a EncoderArchitecture) Width() int { return a.config.Width }

// IsReranker reports a model that scores pairs of texts, and gives no vectors.
func (a EncoderArchitecture) IsReranker() bool { return a.config.IsReranker }

// usualLimit is for a model that names none. Qwen3's own is 32,768 tokens, far more than its vectors are used for.
func (a EncoderArchitecture) usualLimit() int { return min(a.config.MaxPositions, 4096) }

// FindEncoderArchitecture is FindEncoder for the config alone. Nothing else is downloaded, or need exist.
func FindEncoderArchitecture(ctx context.Context, name string, progress io.Writer) (EncoderArchitecture, error) {
	dir, err := Finder{Progress: progress}.configFolder(ctx, name)
	if err != nil {
		return EncoderArchitecture{}, err
	}
	return readEncoderArchitecture(dir)
}

func readEncoderArchitecture(dir string) (a EncoderArchitecture, err error) {
	a.config, err = checkpoint.ReadEncoderConfig(filepath.Join(dir, checkpoint.ConfigFile))
	if errors.Is(err, os.ErrNotExist) {
		err = notAModel(dir)
	}
	return a, err
}

// An EncoderCheckpoint is an encoder or a reranker on disk that has been checked, but not loaded.
type EncoderCheckpoint struct {
	EncoderArchitecture
	// Name is what FindEncoder takes to open this very checkpoint, from any folder and at any later time.
	Name string

	// These are what its authors meant it to be used with. The pooling is empty if they do not say.
	Pooling                    string
	MaxTokens                  int
	QueryPrefix, PassagePrefix string

	deciding  []string // the files that a fingerprint is of
	tensors   *checkpoint.Tensors
	tokenizer *tokenize.Tokenizer
	framer    encoder.Framer
}

// FindEncoder opens a folder of transformers or sentence-transformers, or downloads a hub model. progress may be nil.
func FindEncoder(ctx context.Context, name string, progress io.Writer) (*EncoderCheckpoint, error) {
	info, err := locate(name)
	if err != nil {
		return nil, err
	}
	if info != nil {
		dir, err := filepath.Abs(name)
		if err != nil {
			return nil, err
		}
		return openEncoder(dir, dir)
	}
	accept := func(configPath string) error {
		_, err := checkpoint.ReadEncoderConfig(configPath)
		return err
	}
	dir, err := hub.Download(ctx, name, Finder{Progress: progress}.progress(), accept, checkpoint.SentenceFiles...)
	if err != nil {
		return nil, notOnHub(name, err)
	}
	id, _, _ := strings.Cut(name, "@")
	return openEncoder(dir, pinned(id, filepath.Base(dir)))
}

func openEncoder(dir, name string) (c *EncoderCheckpoint, err error) {
	c = &EncoderCheckpoint{Name: name}
	if c.EncoderArchitecture, err = readEncoderArchitecture(dir); err != nil {
		return nil, err
	}
	sentence, err := checkpoint.ReadSentence(dir, c.config.MaxPositions)
	if err != nil {
		return nil, err
	}
	c.takeUsage(sentence)
	if c.tensors, err = checkpoint.OpenEncoderWeights(dir, c.config); err != nil {
		return nil, err
	}
	c.deciding = append([]string{filepath.Join(dir, checkpoint.ConfigFile), filepath.Join(dir, "tokenizer.json")}, c.tensors.Files...)
	if sentence.LowersCase {
		c.deciding = append(c.deciding, filepath.Join(dir, checkpoint.LengthFile))
	}
	if err := c.tensors.Match(transformer.Specs(encoder.Layout(c.config).Base()...), checkpoint.IsUnusedByEncoders); err != nil {
		return nil, err
	}
	if c.tokenizer, err = tokenize.Load(dir); err != nil {
		return nil, err
	}
	c.framer, err = encoder.NewFramer(c.tokenizer, sentence.LowersCase)
	if err == nil && c.tokenizer.Size() > c.config.Vocabulary {
		err = fmt.Errorf("the tokenizer has %d tokens, but the model's vocab_size is only %d", c.tokenizer.Size(), c.config.Vocabulary)
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return c, nil
}

// knownPrefixes are those that a model was trained with, and that only its card names.
var knownPrefixes = []struct {
	name           *regexp.Regexp
	query, passage string
}{
	{regexp.MustCompile(`(?i)\be5-(small|base|large)(-v2|-unsupervised)?(@|/snapshots/|$)`), "query: ", "passage: "},
	{
		regexp.MustCompile(`(?i)\bbge-(small|base|large)-en(-v1\.5)?(@|/snapshots/|$)`),
		"Represent this sentence for searching relevant passages: ", "",
	},
}

func (c *EncoderCheckpoint) takeUsage(s checkpoint.Sentence) {
	usual := c.usualLimit()
	c.Pooling, c.MaxTokens = s.Pooling, min(cmp.Or(s.MaxTokens, usual), c.config.MaxPositions)
	c.QueryPrefix, c.PassagePrefix = s.QueryPrefix, s.PassagePrefix
	for _, known := range knownPrefixes {
		if c.QueryPrefix == "" && c.PassagePrefix == "" && known.name.MatchString(c.Name) {
			c.QueryPrefix, c.PassagePrefix = known.query, known.passage
		}
	}
}

// Fingerprint returns a SHA-256 of all that decides a text's vector, apart from the options.
func (c *EncoderCheckpoint) Fingerprint() (string, error) { return hashFiles(c.deciding...) }

// Close frees the tokenizer.
func (c *EncoderCheckpoint) Close() { c.tokenizer.Close() }
