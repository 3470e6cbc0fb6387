package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/dtypes/bfloat16"

	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// A size is that of the models and of their work.
type size struct {
	name                                                string
	vocabulary, width, mlpWidth, layers, heads, kvHeads int
	questions                                           int // in a step
	shrink                                              int // divides every length
}

var sizes = map[string]size{
	"full":  {"full", 151936, 2048, 11008, 36, 16, 2, 32, 1}, // Qwen2.5-3B
	"small": {"small", 1024, 128, 256, 3, 4, 2, 4, 8},
}

func (s size) twoLayers() size {
	s.layers = 2
	return s
}

func (s size) headDim() int { return s.width / s.heads }

// weights returns the folder of a checkpoint, which it writes unless an earlier command has. It has no end token.
func (c *check) weights(s size) (dir string, err error) {
	dir = filepath.Join(c.cache, fmt.Sprint(s.name, "-", s.layers))
	if _, err := os.Stat(dir); err == nil {
		return dir, nil
	}
	return dir, whole.Dir(dir, func(staging string) error {
		for name, contents := range map[string]any{checkpoint.ConfigFile: s.config(), "tokenizer.json": s.tokenizer()} {
			text, err := json.Marshal(contents)
			if err != nil {
				return err
			}
			if err := os.WriteFile(filepath.Join(staging, name), text, 0o644); err != nil {
				return err
			}
		}
		return s.writeTensors(staging)
	})
}

type object = map[string]any

func (s size) config() object {
	return object{
		"model_type": "qwen2", "architectures": []string{"Qwen2ForCausalLM"}, "vocab_size": s.vocabulary, "hidden_size": s.width,
		"intermediate_size": s.mlpWidth, "num_hidden_layers": s.layers, "num_attention_heads": s.heads, "num_key_value_heads": s.kvHeads,
		"max_position_embeddings": 32768, "rope_theta": 1e6, "tie_word_embeddings": true,
	}
}

// tokenizer spells each token as its id.
func (s size) tokenizer() object {
	words := map[string]int{}
	for id := range s.vocabulary {
		words[strconv.Itoa(id)] = id
	}
	return object{
		"model": object{"type": "WordLevel", "vocab": words, "unk_token": "0"}, "pre_tokenizer": object{"type": "WhitespaceSplit"},
		"decoder": object{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
	}
}

func (s size) writeTensors(dir string) error {
	config, err := checkpoint.ReadConfig(filepath.Join(dir, checkpoint.ConfigFile))
	if err != nil {
		return err
	}
	specs := transformer.Specs(transformer.New(config, 0).Base()...)
	return checkpoint.WriteTensors(filepath.Join(dir, checkpoint.WeightsFile), specs, dtypes.BFloat16, nil, func(file io.Writer) error {
		for _, spec := range specs {
			if _, err := file.Write(dtypes.UnsafeByteSlice(s.draw(spec))); err != nil {
				return err
			}
		}
		return nil
	})
}

// draw takes a tensor's numbers from its name alone.
func (s size) draw(spec checkpoint.Spec) []bfloat16.BFloat16 {
	values := make([]bfloat16.BFloat16, spec.Size())
	random := rand.NewPCG(uint64(lm.Seed(1).Derive(spec.Name)), 0)
	reach := float32(math.Sqrt(3 / float64(s.width)))
	for i := range values {
		values[i] = bfloat16.FromFloat32(reach * float32(int32(random.Uint64())) / math.MaxInt32)
	}
	switch {
	case strings.HasSuffix(spec.Name, "norm.weight"):
		for i := range values {
			values[i] = bfloat16.FromFloat32(1)
		}
	case strings.HasSuffix(spec.Name, "q_proj.bias"):
		s.setSlowest(values, 16)
	case strings.HasSuffix(spec.Name, "k_proj.bias"):
		s.setSlowest(values, -16)
	}
	return values
}

// setSlowest sets the numbers of each head that the rotary embedding turns least. Qwen2.5 has large biases,
// and these take every score to about −180, where cuDNN has given NaN.
func (s size) setSlowest(bias []bfloat16.BFloat16, value float32) {
	half, slowest := s.headDim()/2, int(math.Sqrt(float64(s.headDim())/8))
	for i := range bias {
		if i%half >= half-slowest {
			bias[i] = bfloat16.FromFloat32(value)
		}
	}
}
