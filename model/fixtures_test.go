package model

import (
	"cmp"
	"context"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/learner"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

var architectures = []string{"qwen2", "qwen3", "llama", "qwen35", "yarn"}

var sharedDevice = sync.OnceValues(func() (*Device, error) {
	kind, err := plugin.Choose(cmp.Or(os.Getenv("FORAGE_TEST_DEVICE"), "cpu"))
	if err != nil {
		return nil, err
	}
	count := 4
	if kind == plugin.CUDA {
		count, _ = kind.Count(0) // opening says what is wrong
	}
	return OpenDevice(context.Background(), DeviceOptions{Kind: string(kind), Count: min(count, 4), Deterministic: true})
})

// testDevice is the CPU, or the device that FORAGE_TEST_DEVICE names.
func testDevice(t *testing.T, deterministic bool) *Device { return testDevices(t, 1, deterministic) }

func testDevices(t *testing.T, count int, deterministic bool) *Device {
	t.Helper()
	d, err := sharedDevice()
	check(t, err)
	if d.Count() < count {
		t.Skipf("needs %d devices", count)
	}
	return &Device{group: d.group[:count], deterministic: deterministic}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fixture(name string) string { return filepath.Join("testdata", name) }

func find(t *testing.T, name string) *Checkpoint {
	t.Helper()
	c, err := Find(t.Context(), name, nil)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

// testKernels are those of every model whose options name none.
var testKernels = "auto"

// open loads a model in float32 with a context of 128, unless o says otherwise.
func open(t *testing.T, name string, o Options) *Model {
	t.Helper()
	return openOn(t, testDevice(t, false), name, o)
}

func openOn(t *testing.T, d *Device, name string, o Options) *Model {
	t.Helper()
	o.Context, o.Precision = cmp.Or(o.Context, 128), cmp.Or(o.Precision, "float32")
	o.Kernels = cmp.Or(o.Kernels, testKernels)
	m, err := Load(d, find(t, name), o)
	check(t, err)
	t.Cleanup(m.Close)
	return m
}

// fullTuning has the optimiser's settings of make_fixtures.py.
func fullTuning() *Training {
	return &Training{AdamW: kernels.AdamW{Beta1: 0.9, Beta2: 0.98, Epsilon: 1e-8, WeightDecay: 0.1}, MaxGradientNorm: 1, Reference: true}
}

func loraTuning() *Training {
	training := fullTuning()
	training.LoRARank, training.LoRAAlpha = 4, 6
	return training
}

// expected is what PyTorch computed for a fixture.
type expected struct {
	Batch     []lm.Sequence
	Objective lm.Objective
	Loss      float64
	LogProbs  [][]float32 // of every token but the first
	tensors   *checkpoint.Tensors

	// Of a critic.
	Values                      []float32
	Clip, Clipped, GradientNorm float64
}

func readJSON(t *testing.T, path string, into any) {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	check(t, json.Unmarshal(text, into))
}

func readExpected(t *testing.T, name string) (e expected) {
	t.Helper()
	readJSON(t, filepath.Join(fixture(name), "expected.json"), &e)
	var err error
	e.tensors, err = checkpoint.OpenTensors(filepath.Join(fixture(name), "expected.safetensors"))
	check(t, err)
	return e
}

// named holds a value for each trained tensor.
type named map[string][]float32

// stored reads the tensors that PyTorch saved under a prefix, for the tensors of the parts.
func (e expected) stored(t *testing.T, parts []*transformer.Part, prefix string) named {
	t.Helper()
	values := named{}
	for _, spec := range transformer.Specs(parts...) {
		check(t, e.tensors.Read(checkpoint.Spec{Name: prefix + spec.Name, Dims: spec.Dims}, func(raw []byte, shape shapes.Shape) {
			values[spec.Name] = make([]float32, shape.Size())
			copy(dtypes.UnsafeByteSlice(values[spec.Name]), raw)
		}))
	}
	return values
}

// download reads one of an optimiser's vectors, by tensor.
func download(w transformer.Copies, o *learner.Optimiser, vector learner.Vector) named {
	values, flat := named{}, slices.Concat(slices.Collect(o.Values(vector))...)
	for _, spec := range transformer.Specs(w[0].Trained()...) {
		values[spec.Name], flat = flat[:spec.Size()], flat[spec.Size():]
	}
	return values
}

func takeGradient(w transformer.Copies, o *learner.Optimiser) named {
	defer o.DropGradient()
	return download(w, o, learner.Summed)
}

func masters(m *Model) named       { return download(m.policy, m.optimiser, learner.Master) }
func criticMasters(m *Model) named { return download(m.critic, m.criticOptimiser, learner.Master) }

// gradients returns a batch's gradient before clipping, and leaves the model unchanged.
func gradients(t *testing.T, m *Model, batch []lm.Sequence, o lm.Objective) (values named, update lm.Update) {
	t.Helper()
	check(t, m.train(func() {
		update = m.learner.Accumulate(t.Context(), m.optimiser, batch, o)
		values = takeGradient(m.policy, m.optimiser)
	}))
	return values, update
}

// predicting makes a target of every token from start on.
func predicting(tokens []int32, start int) lm.Sequence {
	sequence := lm.Sequence{Tokens: tokens}
	for position := start; position < len(tokens); position++ {
		sequence.Targets = append(sequence.Targets, lm.Target{Position: position, Weight: 1, Advantage: 1})
	}
	return sequence
}

func (e expected) everyToken() (batch []lm.Sequence) {
	for _, sequence := range e.Batch {
		batch = append(batch, predicting(sequence.Tokens, 1))
	}
	return batch
}

func score(t *testing.T, m *Model, under lm.Weights, temperature float64, batch ...lm.Sequence) []float32 {
	t.Helper()
	logProbs, err := m.Score(t.Context(), batch, under, temperature)
	check(t, err)
	return slices.Concat(logProbs...)
}

func assertClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s: %d values, want %d", what, len(got), len(want))
	}
	worst := 0.0
	for i := range want {
		worst = max(worst, math.Abs(float64(got[i]-want[i])))
	}
	t.Logf("%s: largest difference %.2g", what, worst)
	if !(worst <= tolerance) {
		t.Errorf("%s: differs by %g, over %g", what, worst, tolerance)
	}
}

// assertTensorsClose holds each tensor, on its own, to a tolerance in relative L2.
func assertTensorsClose(t *testing.T, got, want named, tolerance float64) {
	t.Helper()
	worst := 0.0
	for name, values := range want {
		var difference, size float64
		for i, value := range values {
			difference += math.Pow(float64(got[name][i]-value), 2)
			size += math.Pow(float64(value), 2)
		}
		relative := math.Sqrt(difference / size)
		worst = max(worst, relative)
		if !(relative <= tolerance) {
			t.Errorf("%s: relative error %g, over %g", name, relative, tolerance)
		}
	}
	t.Logf("largest relative error of %d tensors: %.2g", len(want), worst)
}
