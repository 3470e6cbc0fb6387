package model

import (
	"cmp"
	"path/filepath"
	"slices"
	"testing"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Each test here has already run on the fastest kernels.
func TestParityHoldsOnEveryOtherSetOfKernels(t *testing.T) {
	if testDevice(t, false).IsGPU() {
		t.Skip("a GPU has no other kernels")
	}
	defer func() { testKernels = "auto" }()
	for _, set := range cpu.Available() {
		if set == cpu.Fastest() {
			continue
		}
		testKernels = set.String()
		for name, test := range map[string]func(*testing.T){
			"log-probabilities": TestLogProbsMatchTransformers, "gradients": TestGradientsMatchPyTorch, "LoRA": TestLoRAMatchesPEFT,
			"AdamW": TestAdamWMatchesPyTorch, "bfloat16": TestBFloat16StaysNearFloat32, "SmolLM2": TestSmolLM2MatchesTransformers,
			"critic": TestCriticMatchesPyTorch, "critic in bfloat16": TestCriticInBFloat16StaysNearFloat32,
			"several devices": TestSeveralDevicesMatchPyTorch, "sampling": TestDecodePrefillAndTrainerAgree,
			"deep": TestADeepModelDecodesAsItTrains, "recurrent tree": TestARecurrentTreeAgreesWithItsPathsAlone,
			"recurrent episodes": TestRecurrentEpisodesAreSampledAsTheyAreTrained, "recurrent LoRA": TestARecurrentModelsAdapterMatchesPEFT,
			"chunks": TestShortForksThatNeedMoreChunksThanAPackHasAreSplit,
		} {
			t.Run(testKernels+"/"+name, test)
		}
	}
}

func TestLogProbsMatchTransformers(t *testing.T) {
	for _, name := range append(architectures, "lora") {
		t.Run(name, func(t *testing.T) {
			want := readExpected(t, name)
			got := score(t, open(t, fixture(name), Options{}), lm.Policy, 1, want.everyToken()...)
			assertClose(t, "log-probabilities", got, slices.Concat(want.LogProbs...), 1e-4)
		})
	}
}

func TestGradientsMatchPyTorch(t *testing.T) {
	for _, name := range architectures {
		t.Run(name, func(t *testing.T) {
			want, m := readExpected(t, name), open(t, fixture(name), Options{MicroBatch: 512, Training: fullTuning()})
			got, update := gradients(t, m, want.Batch, want.Objective)
			assertTensorsClose(t, got, want.stored(t, m.policy[0].Trained(), "gradient."), 1e-4)
			assertClose(t, "loss", []float32{float32(update.Loss)}, []float32{float32(want.Loss)}, 1e-5)
			if update.Clipped < 0.2 || update.Clipped > 0.8 {
				t.Errorf("a share of %.2f is clipped, so the fixture does not test both sides", update.Clipped)
			}
		})
	}
}

// openWithPEFTAdapter trains on from the adapter that PEFT wrote, unmerged.
func openWithPEFTAdapter(t *testing.T) *Model {
	t.Helper()
	training := loraTuning()
	training.Resume = t.TempDir()
	check(t, open(t, fixture("qwen2"), Options{Training: loraTuning()}).Save(training.Resume))
	copyFile(t, filepath.Join(fixture("lora"), checkpoint.AdapterWeightsFile), training.Resume)
	return open(t, fixture("qwen2"), Options{Slots: 2, MicroBatch: 512, Training: training})
}

func TestLoRAMatchesPEFT(t *testing.T) {
	want, m := readExpected(t, "lora"), openWithPEFTAdapter(t)
	got, _ := gradients(t, m, want.Batch, want.Objective)
	assertTensorsClose(t, got, want.stored(t, m.policy[0].Trained(), "gradient."), 1e-4)

	base := readExpected(t, "qwen2")
	assertClose(t, "reference", score(t, m, lm.Reference, 1, base.everyToken()...), slices.Concat(base.LogProbs...), 1e-4)
	assertSamplerAgreesWithTrainer(t, m, 1e-4)
}

func TestAdamWMatchesPyTorch(t *testing.T) {
	for _, name := range architectures {
		t.Run(name, func(t *testing.T) {
			want, m := readExpected(t, name), open(t, fixture(name), Options{Training: fullTuning()})
			gradient, before := want.stored(t, m.policy[0].Trained(), "gradient."), masters(m)
			for _, factor := range []float32{1, -0.5, 3} {
				for _, part := range m.policy[0].Trained() {
					totals := m.optimiser.Gradient(part)
					device.Free(totals...)
					for i, spec := range transformer.Specs(part) {
						var values []float32
						for _, value := range gradient[spec.Name] {
							values = append(values, factor*value)
						}
						totals[i] = device.Upload(m.device.group[0], values, spec.Dims...)
					}
				}
				m.optimiser.Step(1e-2)
			}
			change := masters(m)
			for name, values := range change {
				for i := range values {
					values[i] -= before[name][i]
				}
			}
			assertTensorsClose(t, change, want.stored(t, m.policy[0].Trained(), "change."), 1e-3)
		})
	}
}

func TestBFloat16StaysNearFloat32(t *testing.T) {
	looser := map[string]float64{"qwen35": 0.2} // whose gradients PyTorch too rounds by more than a tenth
	for _, name := range architectures {
		t.Run(name, func(t *testing.T) {
			want, tolerance := readExpected(t, name), cmp.Or(looser[name], 0.1)
			m := open(t, fixture(name), Options{Precision: "bfloat16", Slots: 2, MicroBatch: 512, Training: fullTuning()})
			assertClose(t, "log-probabilities", score(t, m, lm.Policy, 1, want.everyToken()...), slices.Concat(want.LogProbs...), tolerance)
			assertSamplerAgreesWithTrainer(t, m, tolerance)

			// Rounding moves tokens across the clips, so the comparison is made without them.
			smooth := lm.Objective{OnPolicy: true, Entropy: 0.05}
			exact, _ := gradients(t, open(t, fixture(name), Options{MicroBatch: 512, Training: fullTuning()}), want.Batch, smooth)
			rounded, _ := gradients(t, m, want.Batch, smooth)
			assertTensorsClose(t, rounded, exact, tolerance)
		})
	}
}

func TestSmolLM2MatchesTransformers(t *testing.T) {
	if testing.Short() {
		t.Skip("downloads a model")
	}
	var want struct {
		Name, Question, Greedy string
		Tokens                 []int32
		LogProbs               []float32
	}
	readJSON(t, fixture("smollm2.json"), &want)
	m := open(t, want.Name, Options{})
	assertClose(t, "log-probabilities", score(t, m, lm.Policy, 1, predicting(want.Tokens, 1)), want.LogProbs, 1e-3)

	prompt, err := m.checkpoint.Tokenizer.Prompt([]lm.Message{{Role: "user", Content: want.Question}})
	check(t, err)
	greedy := sample(t, m, lm.Request{Context: prompt, Seeds: seeds(1), MaxTokens: 40})[0]
	if got := m.checkpoint.Tokenizer.Decode(greedy.Tokens); got != want.Greedy {
		t.Errorf("greedy text is %q, want %q", got, want.Greedy)
	}
}
