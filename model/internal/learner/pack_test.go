package learner

import (
	"slices"
	"testing"
)

func TestDevicesGetAboutAsManyTokensEach(t *testing.T) {
	var paths []path
	for i := range 40 { // the later ones are far longer, and each shares 10 tokens with the one before
		paths = append(paths, path{sequence: i, tokens: make([]int32, 20+i*i/4), shared: min(i, 1) * 10})
	}
	runs := balance(paths, 4)
	var loads []int
	for _, run := range runs {
		load := 0
		for _, p := range run {
			load += len(p.tokens) - p.shared
		}
		loads = append(loads, load)
	}
	if longest := len(paths[39].tokens); slices.Max(loads)-slices.Min(loads) > longest || len(slices.Concat(runs...)) != len(paths) {
		t.Errorf("the devices get %v tokens, which differ by more than one path of %d", loads, longest)
	}
}
