package local

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/forage/forage/train/synth"
)

func TestAnOutputThatAppearedDuringASynthesisIsKept(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.jsonl")
	if err := os.WriteFile(out, []byte("first"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := store(pipeline{out: out}, writer{}, synth.Yield[string]{Kept: []string{"second"}})
	if text, _ := os.ReadFile(out); err == nil || string(text) != "first" {
		t.Errorf("it holds %q, after %v", text, err)
	}
}
