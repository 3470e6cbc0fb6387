package checkpoint

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An EncoderConfig describes a BERT, or a Qwen3 that is used without its head.
type EncoderConfig struct {
	Config
	Segments   int  // of a BERT
	IsReranker bool // it is a BERT that ends in one score
}

// IsBERT tells the two apart.
func (c EncoderConfig) IsBERT() bool { return c.ModelType == "bert" }

type bertFile struct {
	Config
	Segments      int            `json:"type_vocab_size"`
	Epsilon       float64        `json:"layer_norm_eps"`
	Activation    string         `json:"hidden_act"`
	Positions     string         `json:"position_embedding_type"`
	IsDecoder     bool           `json:"is_decoder"`
	Architectures []string       `json:"architectures"`
	Labels        map[string]any `json:"id2label"`
}

// ReadEncoderConfig reads a config.json, and refuses a model that would not be computed exactly.
func ReadEncoderConfig(path string) (EncoderConfig, error) {
	var named struct {
		ModelType string `json:"model_type"`
	}
	if err := readJSON(path, &named); err != nil {
		return EncoderConfig{}, err
	}
	switch named.ModelType {
	case "bert":
		return readBERT(path)
	case "qwen3":
		c, err := ReadConfig(path)
		c.TiedHead = true // so that none is loaded
		return EncoderConfig{Config: c}, err
	}
	return EncoderConfig{}, fmt.Errorf("%s: the architecture %q is not supported as an encoder or a reranker: "+
		"Forage runs bert (such as E5, MiniLM and BGE) and qwen3 (Qwen3-Embedding)", path, named.ModelType)
}

func readBERT(path string) (EncoderConfig, error) {
	f := bertFile{Segments: 2, Epsilon: 1e-12, Activation: "gelu", Positions: "absolute"}
	if err := readJSON(path, &f); err != nil {
		return EncoderConfig{}, err
	}
	c := EncoderConfig{Config: f.Config, Segments: f.Segments}
	c.IsReranker = slices.Contains(f.Architectures, "BertForSequenceClassification")
	if err := f.check(c.IsReranker); err != nil {
		return c, fmt.Errorf("%s: %w", path, err)
	}
	c.NormEpsilon, c.KVHeads, c.HeadDim = f.Epsilon, c.Heads, c.Width/c.Heads
	return c, nil
}

func (f bertFile) check(isReranker bool) error {
	switch {
	case f.Activation != "gelu":
		return fmt.Errorf("the activation %q is not supported in a BERT, only gelu", f.Activation)
	case f.Positions != "absolute" || f.IsDecoder:
		return errors.New("only a BERT with absolute positions, and with no causal mask, is supported")
	case min(f.Vocabulary, f.Width, f.MLPWidth, f.Layers, f.Heads, f.MaxPositions, f.Segments) <= 0 || f.Width%f.Heads != 0:
		return errors.New("vocab_size, hidden_size, intermediate_size, num_hidden_layers, num_attention_heads, max_position_embeddings " +
			"and type_vocab_size must all be positive, and the heads must divide hidden_size")
	case isReranker && (len(f.Labels) != 1 || f.Segments < 2):
		return errors.New("this classifier is no reranker, which gives one score for a pair of texts")
	}
	return nil
}

// OpenEncoderWeights is OpenWeights that gives tensors one set of names, whichever class of transformers saved them.
func OpenEncoderWeights(dir string, c EncoderConfig) (*Tensors, error) {
	t, err := OpenWeights(dir)
	if err != nil {
		return nil, err
	}
	modern := strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")
	renamed := map[string]entry{}
	for name, e := range t.entries {
		if c.IsBERT() {
			renamed[modern.Replace(strings.TrimPrefix(name, "bert."))] = e
		} else {
			renamed[textPrefix+strings.TrimPrefix(name, textPrefix)] = e
		}
	}
	t.entries = renamed
	return t, nil
}

// IsUnusedByEncoders reports a tensor that no vector depends on: a buffer, or a head that was used in training.
func IsUnusedByEncoders(name string) bool {
	prefixes := []string{"embeddings.position_ids", "pooler.", "cls.", textPrefix + HeadName}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}
