package shareddata

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// QwenTokenizer returns a folder with the tokenizer.json that Qwen2.5 and Qwen3 share, beside the
// model's own tokenizer_config.json, which lists the added tokens.
func QwenTokenizer(t testing.TB, model string) string {
	t.Helper()
	const words = `(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+`
	type object = map[string]any
	read := func(name string) []byte {
		text, err := os.ReadFile(Path(t, "qwen/"+name))
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	byteLevel := object{"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false}
	definition, err := json.Marshal(object{
		"normalizer": object{"type": "NFC"},
		"pre_tokenizer": object{"type": "Sequence", "pretokenizers": []object{
			{"type": "Split", "pattern": object{"Regex": words}, "behavior": "Isolated", "invert": false},
			byteLevel,
		}},
		"post_processor": byteLevel,
		"decoder":        byteLevel,
		"model": object{
			"type":   "BPE",
			"vocab":  json.RawMessage(read("Qwen2.5-7B-Instruct/vocab.json")),
			"merges": strings.Split(strings.TrimSuffix(string(read("Qwen2.5-7B-Instruct/merges.txt")), "\n"), "\n"),
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	files := map[string][]byte{"tokenizer.json": definition, "tokenizer_config.json": read(model + "/tokenizer_config.json")}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
