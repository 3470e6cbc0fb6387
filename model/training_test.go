package model

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/lm"
)

func update(t *testing.T, m *Model, want expected, learningRate float64) {
	t.Helper()
	_, err := m.Update(t.Context(), want.Batch, want.Objective, learningRate)
	check(t, err)
}

func copyFile(t *testing.T, path, dir string) {
	t.Helper()
	contents, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, filepath.Base(path)), contents, 0o644))
}

func TestGradientsDoNotDependOnPacking(t *testing.T) {
	want := readExpected(t, "qwen3")
	whole, shared := gradients(t, open(t, fixture("qwen3"), Options{MicroBatch: 512, Training: fullTuning()}), want.Batch, want.Objective)
	distinct := map[string]bool{}
	for _, sequence := range want.Batch {
		for end := range sequence.Targets[len(sequence.Targets)-1].Position {
			distinct[string(sequence.Tokens[:end+1])] = true
		}
	}
	if shared.Tokens != len(distinct) {
		t.Errorf("computed %d tokens for a tree of %d", shared.Tokens, len(distinct))
	}
	for _, o := range []Options{{Context: 100}, {MicroBatch: 512, NoPrefixSharing: true}} {
		o.Training = fullTuning()
		got, repeated := gradients(t, open(t, fixture("qwen3"), o), want.Batch, want.Objective)
		assertTensorsClose(t, got, whole, 1e-5)
		if o.NoPrefixSharing && repeated.Tokens <= shared.Tokens {
			t.Errorf("computed %d tokens without sharing, and %d with it", repeated.Tokens, shared.Tokens)
		}
	}
}

func TestCandidatesAfterALongHistoryHaveTheSameGradientsUnshared(t *testing.T) {
	var batch []lm.Sequence
	for i := range uint64(5) {
		batch = append(batch, predicting(slices.Concat(text(9, 1200), text(i, 12)), 1200))
	}
	gradientsWith := func(o Options) named {
		o.Context, o.Training = 1280, fullTuning()
		values, _ := gradients(t, open(t, fixture("qwen3"), o), batch, lm.Objective{OnPolicy: true})
		return values
	}
	assertTensorsClose(t, gradientsWith(Options{}), gradientsWith(Options{NoPrefixSharing: true}), 1e-5)
}

func TestTinyStepsAreNotLostToBFloat16(t *testing.T) {
	want, m := readExpected(t, "qwen2"), open(t, fixture("qwen2"), Options{Precision: "bfloat16", Training: fullTuning()})
	const name = "model.layers.1.mlp.up_proj.weight"
	before := masters(m)[name]
	update(t, m, want, 1e-6)
	var moved float64
	for i, after := range masters(m)[name] {
		moved += math.Abs(float64(after-before[i])) / float64(len(before))
	}
	if moved < 0.9e-6 || moved > 1.1e-6 {
		t.Errorf("a first step at 1e-6 moved the weights by %g on average", moved)
	}
}

func TestNothingCompilesOrLeaksAfterWarmUp(t *testing.T) {
	for name, training := range map[string]*Training{"full": fullTuning(), "lora": loraTuning()} {
		t.Run(name, func(t *testing.T) {
			d := testDevice(t, false).group[0]
			empty := d.Usage()
			t.Cleanup(func() {
				if closed := d.Usage(); closed.Buffers != empty.Buffers {
					t.Errorf("%d buffers outlive the model", closed.Buffers-empty.Buffers)
				}
			})
			m := open(t, fixture("qwen3"), Options{Slots: 8, Context: 96, MicroBatch: 128, Training: withCritic(training)})
			objective := lm.Objective{OnPolicy: true, KL: 0.1, KLEstimator: lm.K3}
			check(t, m.WarmUpSampling())
			before := d.Usage().Compiled
			check(t, m.WarmUpFrozen())
			if more := d.Usage().Compiled - before; (more > 0) != (name == "lora") {
				t.Errorf("the reference model's sampler needed %d more programs", more)
			}
			check(t, m.WarmUpTraining(objective))
			warm, warmInPlugin := d.Usage(), device.BuffersAlive()

			for step := range 50 {
				prompt := text(uint64(step), 1+step*7%70)
				stops := []string{"ab"[:1+step%2]}
				r := lm.Request{Context: prompt, Seeds: seeds(1 + step%11), MaxTokens: 1 + step%25, Temperature: 1, Stop: stops}
				var batch []lm.Sequence
				samplers := []lm.Sampler{m, m, m.Frozen()}
				for _, c := range sample(t, samplers[step%3], r) {
					batch = append(batch, predicting(slices.Concat(prompt, c.Tokens), len(prompt)))
				}
				score(t, m, lm.Reference, 1, batch...)
				score(t, m, lm.Policy, 1, batch...)
				objective.ClipHigh = float64(step) / 100
				_, err := m.Update(t.Context(), batch, objective, 1e-4*float64(step))
				check(t, err)
				values(t, m, batch)
				updateValues(t, m, expected{Batch: batch, Clip: objective.ClipHigh})
			}
			if got := d.Usage(); got.Compiled != warm.Compiled || got.Buffers != warm.Buffers || got.Bytes != warm.Bytes {
				t.Errorf("usage went from %+v to %+v", warm, got)
			}
			if got := device.BuffersAlive(); got > warmInPlugin {
				t.Errorf("the plugin's buffers went from %d to %d", warmInPlugin, got)
			}
		})
	}
}

func TestResumedTrainingMatchesUnbroken(t *testing.T) {
	for name, training := range map[string]func() *Training{"full": fullTuning, "lora": loraTuning} {
		t.Run(name, func(t *testing.T) {
			want, unbroken := readExpected(t, "qwen2"), open(t, fixture("qwen2"), Options{Training: training()})
			update(t, unbroken, want, 1e-2)
			update(t, unbroken, want, 1e-2)
			resume := training()
			resume.Resume = t.TempDir()
			check(t, unbroken.Save(resume.Resume))
			trained := score(t, unbroken, lm.Policy, 1, want.everyToken()...)

			exported := t.TempDir()
			check(t, Export(t.Context(), testDevice(t, false), find(t, resume.Resume), exported, "float32"))
			assertClose(t, "export", score(t, open(t, exported, Options{}), lm.Policy, 1, want.everyToken()...), trained, 1e-4)

			resumed := open(t, fixture("qwen2"), Options{Training: resume})
			assertClose(t, "reference", score(t, resumed, lm.Reference, 1, want.everyToken()...), slices.Concat(want.LogProbs...), 1e-4)
			update(t, unbroken, want, 1e-2)
			update(t, resumed, want, 1e-2)
			if !reflect.DeepEqual(masters(resumed), masters(unbroken)) {
				t.Error("the weights differ after one more step")
			}
		})
	}
}

func TestAFailedUpdateChangesNothing(t *testing.T) {
	want := readExpected(t, "qwen3")
	m, untouched := open(t, fixture("qwen3"), Options{Training: fullTuning()}), open(t, fixture("qwen3"), Options{Training: fullTuning()})
	poisoned := predicting(text(1, 10), 1)
	poisoned.Targets[3].Advantage = float32(math.NaN())
	_, err := m.Update(t.Context(), []lm.Sequence{poisoned}, want.Objective, 1)
	if err == nil || !strings.Contains(err.Error(), "not finite") {
		t.Fatalf("a NaN advantage gave %v", err)
	}
	update(t, m, want, 1e-2)
	update(t, untouched, want, 1e-2)
	if !reflect.DeepEqual(masters(m), masters(untouched)) {
		t.Error("the failed update left a trace")
	}
}
