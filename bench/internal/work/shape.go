package work

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"

	"github.com/forage/forage/model"
)

// A Shape is a model's config.json. It names no end token, so every sample has its full length.
type Shape struct {
	Name       string    `json:"-"`
	Type       string    `json:"model_type"`
	Class      [1]string `json:"architectures"`
	Vocabulary int       `json:"vocab_size"`
	Width      int       `json:"hidden_size"`
	MLPWidth   int       `json:"intermediate_size"`
	Layers     int       `json:"num_hidden_layers"`
	Heads      int       `json:"num_attention_heads"`
	KVHeads    int       `json:"num_key_value_heads"`
	Positions  int       `json:"max_position_embeddings"`
	Tied       bool      `json:"tie_word_embeddings"`
	HeadDim    int       `json:"head_dim"`
	Recurrence
}

// Recurrence is that of Qwen3.5, in three layers of every four.
type Recurrence struct {
	KeyHeads   int `json:"linear_num_key_heads,omitzero"`
	ValueHeads int `json:"linear_num_value_heads,omitzero"`
	KeyDim     int `json:"linear_key_head_dim,omitzero"`
	ValueDim   int `json:"linear_value_head_dim,omitzero"`
}

// RecurrentLayers counts those that have no attention.
func (s Shape) RecurrentLayers() int {
	if s.KeyHeads == 0 {
		return 0
	}
	return s.Layers - s.Layers/4
}

// The shapes of real models.
var (
	SmolLM2 = Shape{"SmolLM2-135M", "llama", [1]string{"LlamaForCausalLM"}, 49152, 576, 1536, 30, 9, 3, 8192, true, 64, Recurrence{}}
	Qwen    = Shape{"Qwen2.5-3B", "qwen2", [1]string{"Qwen2ForCausalLM"}, 151936, 2048, 11008, 36, 16, 2, 32768, true, 128, Recurrence{}}
	Qwen35  = Shape{
		"Qwen3.5-0.8B with 4 of its 24 layers", "qwen3_5_text", [1]string{"Qwen3_5ForCausalLM"},
		248320, 1024, 3584, 4, 8, 2, 262144, true, 256, Recurrence{16, 16, 128, 128},
	}
)

// Write makes dir a checkpoint with random weights, whose tokens are spelled as their ids.
func (s Shape) Write(dir string) error {
	words := map[string]int{}
	for id := range s.Vocabulary {
		words[strconv.Itoa(id)] = id
	}
	tokenizer := map[string]any{
		"model":         map[string]any{"type": "WordLevel", "vocab": words, "unk_token": "0"},
		"pre_tokenizer": map[string]any{"type": "WhitespaceSplit"},
		"decoder":       map[string]any{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always"},
	}
	if err := WriteJSON(filepath.Join(dir, "tokenizer.json"), tokenizer); err != nil {
		return err
	}
	if err := WriteJSON(filepath.Join(dir, "config.json"), s); err != nil {
		return err
	}
	return model.Initialize(dir, 1)
}

// WriteJSON writes a value to a file.
func WriteJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}
