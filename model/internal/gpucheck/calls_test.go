package main

import (
	"math"
	"path/filepath"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/model/internal/checkpoint"
)

// testdata/h100.safetensors is what the command "calls" saved on an H100, with cuDNN 9.19. Every other test of cuDNN's calls
// rests on the reference, so this one holds the reference to the real thing.
func TestTheReferenceComputesWhatCuDNNDid(t *testing.T) {
	c := &check{ctx: t.Context(), size: sizes["small"], cache: t.TempDir(), report: t.TempDir()}
	if err := c.run("cpu", []string{"calls"}); err != nil {
		t.Fatal(err)
	}
	queries, keys, masses := []int{2, 128, 4, 16}, []int{2, 128, 2, 16}, []int{2, 4, 128}
	for name, dims := range map[string][]int{
		"bias.0": queries, "bias.1": masses, "bias.2": queries, "bias.3": keys, "bias.4": keys,
		"rows.0": queries, "rows.1": masses, "rows.2": queries, "rows.3": keys, "rows.4": keys,
		"causal.0": queries, "causal.1": masses, "paged.0": queries, "paged.1": masses, "paged.2": {2, 1, 4, 16},
	} {
		spec := checkpoint.Spec{Name: name, Dims: dims}
		got, want := stored(t, filepath.Join(c.report, "cudnn.safetensors"), spec), stored(t, "testdata/h100.safetensors", spec)
		defined, squaredError, squaredNorm := 0, 0.0, 0.0
		for i, value := range got {
			if !math.IsNaN(float64(value)) { // which the reference gives wherever cuDNN promises nothing
				defined++
				squaredError += math.Pow(float64(value-want[i]), 2)
				squaredNorm += math.Pow(float64(want[i]), 2)
			}
		}
		relative := math.Sqrt(squaredError / squaredNorm)
		t.Logf("%s: a relative error of %.1e in %d of %d numbers", name, relative, defined, len(got))
		if !(relative < 0.01) || defined < len(got)*3/4 {
			t.Errorf("%s is not cuDNN's", name)
		}
	}
}

func stored(t *testing.T, path string, spec checkpoint.Spec) []float32 {
	tensors, err := checkpoint.OpenTensors(path)
	if err != nil {
		t.Fatal(err)
	}
	values := make([]float32, spec.Size())
	if err := tensors.Read(spec, func(raw []byte, _ shapes.Shape) { copy(dtypes.UnsafeByteSlice(values), raw) }); err != nil {
		t.Fatal(err)
	}
	return values
}
