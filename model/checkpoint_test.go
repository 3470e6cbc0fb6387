package model

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

func TestDamagedCheckpointsAreRefusedByName(t *testing.T) {
	const shard = "model-00002-of-00003.safetensors"
	replace := func(old, new string) func(string) string {
		return func(text string) string { return strings.Replace(text, old, new, 1) }
	}
	for _, c := range []struct {
		file   string
		damage func(string) string // nil removes the file
		want   string
	}{
		{"config.json", nil, "has no config.json"},
		{"config.json", func(text string) string { return text[:40] }, "config.json: unexpected end"},
		{"config.json", replace(`"qwen2"`, `"gemma3"`), `architecture "gemma3" is not supported`},
		{"config.json", replace(`"hidden_size": 24`, `"hidden_size": 32`), "has shape [288 24], not [288 32]"},
		{"config.json", replace(`"num_hidden_layers": 2`, `"num_hidden_layers": 3`), "model.layers.2.input_layernorm.weight is missing"},
		{"config.json", replace(`"num_hidden_layers": 2`, `"num_hidden_layers": 1`), "unexpected tensor model.layers.1."},
		{"config.json", replace(`"rope_type": "default"`, `"rope_type": "longrope"`), `RoPE scaling "longrope" is not supported`},
		{"config.json", replace(`"use_sliding_window": false`, `"use_sliding_window": true`), "sliding-window"},
		{shard, nil, shard},
		{shard, func(text string) string { return text[:len(text)-1] }, shard + " is cut off"},
		{shard, func(string) string { return "version https://git-lfs.github.com/spec/v1" }, "not a safetensors file"},
		{shard, replace(`"BF16"`, `"I16" `), "stored as I16"},
		{"model.safetensors.index.json", nil, "only safetensors weights"},
		{"tokenizer.json", nil, "tokenizer.json"},
	} {
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(fixture("qwen2"))))
		path := filepath.Join(dir, c.file)
		text, err := os.ReadFile(path)
		check(t, err)
		check(t, os.Remove(path))
		if c.damage != nil {
			check(t, os.WriteFile(path, []byte(c.damage(string(text))), 0o644))
		}
		if _, err := Find(t.Context(), dir, nil); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestAnExportStopsAtEveryEndToken(t *testing.T) {
	dir := t.TempDir()
	check(t, Export(t.Context(), testDevice(t, false), find(t, fixture("qwen3")), dir, "bfloat16"))
	var generation struct {
		End []int32 `json:"eos_token_id"`
	}
	readJSON(t, filepath.Join(dir, "generation_config.json"), &generation)
	if want := []int32{0, 2}; !slices.Equal(generation.End, want) { // the config's, and the tokenizer's
		t.Errorf("got %v, want %v", generation.End, want)
	}
}

func TestQwen3IsLaidOutAsItsAuthorsShipIt(t *testing.T) {
	dir := shareddata.Path(t, "qwen/Qwen3-4B")
	config, err := checkpoint.ReadConfig(filepath.Join(dir, checkpoint.ConfigFile))
	check(t, err)
	var index struct {
		Metadata struct {
			Bytes int `json:"total_size"`
		}
		Shards map[string]string `json:"weight_map"`
	}
	readJSON(t, filepath.Join(dir, "model.safetensors.index.json"), &index)
	for _, spec := range transformer.Specs(transformer.New(config, 0).Base()...) {
		index.Metadata.Bytes -= 2 * spec.Size()
		delete(index.Shards, spec.Name)
	}
	if index.Metadata.Bytes != 0 || len(index.Shards) != 0 {
		t.Errorf("%d bytes and the tensors %v are unaccounted for", index.Metadata.Bytes, index.Shards)
	}
}

func TestWeightsThatAreNotFiniteGiveAnError(t *testing.T) {
	m := open(t, fixture("qwen3"), Options{Slots: 3})
	device.Free(m.policy[0].Norm.Buffers[0])
	notNumbers := slices.Repeat([]float32{float32(math.NaN())}, m.policy[0].Config.Width)
	m.policy[0].Norm.Buffers[0] = device.Upload(testDevice(t, false).group[0], notNumbers)
	_, sampling := m.Sample(t.Context(), lm.Request{Context: text(1, 5), Seeds: seeds(4), MaxTokens: 3, Temperature: 1})
	_, scoring := m.Score(t.Context(), []lm.Sequence{predicting(text(1, 5), 1)}, lm.Policy, 1)
	if !errors.Is(sampling, transformer.ErrNotFinite) || !errors.Is(scoring, transformer.ErrNotFinite) {
		t.Errorf("got %v and %v", sampling, scoring)
	}
}
