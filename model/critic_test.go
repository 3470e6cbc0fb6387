package model

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

func withCritic(training *Training) *Training {
	training.Critic = true
	return training
}

func values(t *testing.T, m *Model, batch []lm.Sequence) []float32 {
	t.Helper()
	values, err := m.Values(t.Context(), batch)
	check(t, err)
	return slices.Concat(values...)
}

func updateValues(t *testing.T, m *Model, want expected) lm.ValueUpdate {
	t.Helper()
	update, err := m.UpdateValues(t.Context(), want.Batch, want.Clip, 1e-2)
	check(t, err)
	return update
}

func valueGradients(t *testing.T, m *Model, batch []lm.Sequence, clip float64) (got named) {
	t.Helper()
	check(t, m.train(func() {
		m.learner.AccumulateValues(t.Context(), m.criticOptimiser, batch, clip)
		got = takeGradient(m.critic, m.criticOptimiser)
	}))
	return got
}

// openWithPyTorchCritic resumes from a fresh critic whose head and adapter were replaced by the fixture's.
func openWithPyTorchCritic(t *testing.T, name, precision string) (*Model, expected) {
	t.Helper()
	want, training := readExpected(t, "critic/"+name), withCritic(fullTuning())
	if name == "lora" {
		name, training = "qwen2", withCritic(loraTuning())
	}
	fresh, dir := open(t, fixture(name), Options{Training: training}), t.TempDir()
	check(t, fresh.Save(dir))
	tensors, specs := criticMasters(fresh), transformer.Specs(fresh.critic[0].Trained()...)
	maps.Copy(tensors, want.stored(t, append(slices.Clip(fresh.critic[0].Adapters), fresh.critic[0].Value), "start."))
	path := filepath.Join(dir, criticDir, training.weightsFile())
	check(t, checkpoint.WriteTensors(path, specs, dtypes.Float32, nil, func(file io.Writer) error {
		for _, spec := range specs {
			check(t, binary.Write(file, binary.LittleEndian, tensors[spec.Name]))
		}
		return nil
	}))
	training.Resume = dir
	return open(t, fixture(name), Options{Precision: precision, MicroBatch: 512, Training: training}), want
}

func TestCriticMatchesPyTorch(t *testing.T) {
	for _, name := range []string{"qwen2", "qwen3", "lora"} {
		t.Run(name, func(t *testing.T) {
			m, want := openWithPyTorchCritic(t, name, "float32")
			assertClose(t, "values", values(t, m, want.Batch), want.Values, 1e-4)
			assertTensorsClose(t, valueGradients(t, m, want.Batch, want.Clip), want.stored(t, m.critic[0].Trained(), "gradient."), 1e-4)
			got := updateValues(t, m, want)
			assertClose(t, "loss, share clipped and gradient norm",
				[]float32{float32(got.Loss), float32(got.Clipped), float32(got.GradientNorm)},
				[]float32{float32(want.Loss), float32(want.Clipped), float32(want.GradientNorm)}, 1e-4)
		})
	}
}

func TestCriticInBFloat16StaysNearFloat32(t *testing.T) {
	exact, want := openWithPyTorchCritic(t, "qwen3", "float32")
	m, _ := openWithPyTorchCritic(t, "qwen3", "bfloat16")
	assertClose(t, "values", values(t, m, want.Batch), want.Values, 0.1)
	// Rounding moves targets across the clip, so the comparison is made without it.
	assertTensorsClose(t, valueGradients(t, m, want.Batch, 100), valueGradients(t, exact, want.Batch, 100), 0.1)
	if before, after := updateValues(t, m, want).Loss, updateValues(t, m, want).Loss; !(after < before) {
		t.Errorf("a step took the loss from %g to %g", before, after)
	}
}

func TestCriticTrainsApartAndResumes(t *testing.T) {
	for name, training := range map[string]func() *Training{"full": fullTuning, "lora": loraTuning} {
		t.Run(name, func(t *testing.T) {
			forPolicy, want := readExpected(t, "qwen2"), readExpected(t, "critic/qwen2")
			m := open(t, fixture("qwen2"), Options{Training: withCritic(training())})
			scores := func() []float32 {
				return slices.Concat(score(t, m, lm.Policy, 1, want.Batch...), score(t, m, lm.Reference, 1, want.Batch...))
			}
			assertClose(t, "a fresh critic", values(t, m, want.Batch), make([]float32, len(want.Values)), 0)

			before, trunk := scores(), criticMasters(m)
			for range 3 { // the head's zeros hold back the first gradient, and an adapter's the second
				updateValues(t, m, want)
			}
			assertClose(t, "policy and reference, after the critic's steps", scores(), before, 0)
			for name, tensor := range criticMasters(m) {
				if slices.Equal(tensor, trunk[name]) {
					t.Errorf("%s did not move", name)
				}
			}
			before = values(t, m, want.Batch)
			update(t, m, forPolicy, 1e-2)
			assertClose(t, "values, after the policy's step", values(t, m, want.Batch), before, 0)

			resume := withCritic(training())
			resume.Resume = t.TempDir()
			check(t, m.Save(resume.Resume))
			resumed := open(t, fixture("qwen2"), Options{Training: resume})
			if updateValues(t, resumed, want) != updateValues(t, m, want) ||
				!reflect.DeepEqual(criticMasters(resumed), criticMasters(m)) {
				t.Error("the resumed critic differs after one more step")
			}
		})
	}
}

func TestAMissingCriticIsAClearError(t *testing.T) {
	m, d := open(t, fixture("qwen3"), Options{Training: fullTuning()}), testDevice(t, false)
	_, readErr := m.Values(t.Context(), nil)
	if _, err := m.UpdateValues(t.Context(), nil, 1, 1); !errors.Is(err, errNoCritic) || !errors.Is(readErr, errNoCritic) {
		t.Errorf("got %v and %v", readErr, err)
	}
	resume, before := withCritic(fullTuning()), d.group[0].Usage().Buffers
	resume.Resume = t.TempDir()
	check(t, m.Save(resume.Resume))
	_, err := Load(d, m.checkpoint, Options{Context: 128, Training: resume})
	if err == nil || !strings.Contains(err.Error(), "saved without a critic") {
		t.Errorf("got %v", err)
	}
	if left := d.group[0].Usage().Buffers - before; left != 0 {
		t.Errorf("the failed load left %d buffers", left)
	}
}
