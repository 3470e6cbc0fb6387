package main

import (
	"os"
	"path/filepath"
	"testing"
)

// Parity fails unless the programs for CUDA agree with transformers. The other commands must reach their ends.
func TestTheRehearsalPasses(t *testing.T) {
	c := &check{ctx: t.Context(), size: sizes["small"], cache: t.TempDir(), report: t.TempDir()}
	if err := c.run("cpu", []string{"parity", "calls", "step", "constants", "products"}); err != nil {
		t.Fatal(err)
	}
	timed := map[string]int{}
	for _, cost := range c.profile.Costs() {
		timed[cost.Name] = cost.Runs
	}
	if timed["decode"] == 0 || timed["backward, attention"] == 0 {
		t.Errorf("the runs that were timed are %v", timed)
	}
	if _, err := os.Stat(filepath.Join(c.report, "cudnn.safetensors")); err != nil {
		t.Error(err)
	}
}
