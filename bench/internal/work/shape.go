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
}

// The shapes of real models.
var (
	SmolLM2 = Shape{"SmolLM2-135M", "llama", [1]string{"LlamaForCausalLM"}, 49152, 576, 1536, 30, 9, 3, 8192, true}
	Qwen    = Shape{"Qwen2.5-3B", "qwen2", [1]string{"Qwen2ForCausalLM"}, 151936, 2048, 11008, 36, 16, 2, 32768, true}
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
