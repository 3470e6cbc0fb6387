package main

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestItTrains(t *testing.T) {
	t.Setenv("XLA_FLAGS", "--xla_backend_optimization_level=0")
	t.Setenv("CUDA_VISIBLE_DEVICES", "")
	const stored = "../../cmd/forage/testdata/stored/"
	adapterAfter := func(rate string) []byte {
		out := filepath.Join(t.TempDir(), "adapter")
		err := run(t.Context(), out, []string{
			"model=" + stored + "model", "data=" + stored + "questions.jsonl", "index=" + stored + "index", "steps=2", "questions=1", "optimizer.learning_rate=" + rate,
			"episode.prompt={question}", "episode.turns=0", "episode.turn_tokens=8", "episode.context=128", "episode.on_full_context=zero", "engine.slots=1",
		})
		weights, reading := os.ReadFile(filepath.Join(out, "adapter_model.safetensors"))
		if err := errors.Join(err, reading); err != nil {
			t.Fatal(err)
		}
		return weights
	}
	if bytes.Equal(adapterAfter("0.01"), adapterAfter("0")) {
		t.Error("two steps changed nothing")
	}
}
