package model

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// The fixture has three value heads for each key head, keys wider than its values, random norms and slow decays.
var hybrid = fixture("qwen35")

// forks has paths that part from a trunk of 200 tokens around the edges of a chunk and of the convolution, and a run of one token.
func forks() (batch []lm.Sequence) {
	trunk := text(1, 200)
	for i, at := range []int{1, 2, 63, 64, 65, 128} {
		batch = append(batch, predicting(slices.Concat(trunk[:at], text(uint64(2+i), 3+14*i)), 1))
	}
	return append(batch, predicting(trunk, 1), predicting(trunk[:100], 90), predicting(text(9, 2), 1))
}

func TestARecurrentTreeAgreesWithItsPathsAlone(t *testing.T) {
	m := open(t, hybrid, Options{Context: 256, MicroBatch: 1024, Training: fullTuning()})
	likelihood := lm.Objective{Likelihood: true}
	var logProbs []float32
	sum := named{}
	for _, path := range forks() {
		gradient, update := gradients(t, m, []lm.Sequence{path}, likelihood)
		logProbs = append(logProbs, update.LogProbs[0]...)
		for name, values := range gradient {
			if sum[name] == nil {
				sum[name] = make([]float32, len(values))
			}
			for i, value := range values {
				sum[name][i] += value
			}
		}
	}
	gradient, update := gradients(t, m, forks(), likelihood)
	assertClose(t, "log-probabilities", slices.Concat(update.LogProbs...), logProbs, 1e-4)
	assertTensorsClose(t, gradient, sum, 1e-4)
	if update.Tokens > 600 { // of 844 in the paths alone
		t.Errorf("%d tokens were computed, so the paths shared too few", update.Tokens)
	}
}

func TestShortForksThatNeedMoreChunksThanAPackHasAreSplit(t *testing.T) {
	var batch []lm.Sequence
	for i := range uint64(40) {
		batch = append(batch, predicting(slices.Concat(text(i%2, 70), text(10+i, 3)), 70))
	}
	alone := score(t, open(t, hybrid, Options{NoPrefixSharing: true}), lm.Policy, 1, batch...)
	assertClose(t, "log-probabilities", score(t, open(t, hybrid, Options{}), lm.Policy, 1, batch...), alone, 1e-4)
}

// Episodes fork, search, wait for slots and are paused, while other rows are decoded.
func TestRecurrentEpisodesAreSampledAsTheyAreTrained(t *testing.T) {
	var prefills []int64
	for _, o := range []Options{{Slots: 12}, {Slots: 3, CacheTokens: 192, DecodeChunk: 3}} {
		m := openOn(t, testDevice(t, true), hybrid, o)
		var sampled []float32
		var batch []lm.Sequence
		for i, episode := range play(t, m) {
			tokens := slices.Concat(text(0, 20), text(uint64(1+i/4), 5+9*(i/4)))
			for _, turn := range episode {
				sampled = append(sampled, turn.LogProbs...)
				batch = append(batch, predicting(slices.Concat(tokens, turn.Tokens), len(tokens)))
				tokens = slices.Concat(tokens, turn.Tokens, text(uint64(100+i), 1+i))
			}
		}
		assertClose(t, "sampler against trainer", sampled, score(t, m, lm.Policy, 1, batch...), 1e-4)
		prefilled, _ := m.TokensComputed()
		prefills = append(prefills, prefilled)
	}
	const prompts, observations = 24 + 33 + 42, 2 * (12 * 13 / 2)
	if prefills[0] != prompts+observations || prefills[1] <= prefills[0] {
		t.Errorf("prefilled %v, want first %d, and then more for the episodes that were paused", prefills, prompts+observations)
	}
}

func TestARecurrentModelsAdapterMatchesPEFT(t *testing.T) {
	want, training := readExpected(t, "qwen35-lora"), loraTuning()
	merged := open(t, fixture("qwen35-lora"), Options{})
	assertClose(t, "merged", score(t, merged, lm.Policy, 1, want.everyToken()...), slices.Concat(want.LogProbs...), 1e-4)

	training.Resume = t.TempDir()
	check(t, open(t, hybrid, Options{Training: loraTuning()}).Save(training.Resume))
	ours, theirs := filepath.Join(training.Resume, checkpoint.AdapterWeightsFile), fixture("qwen35-lora/"+checkpoint.AdapterWeightsFile)
	if got, want := storedTensors(t, ours).names(), storedTensors(t, theirs).names(); !slices.Equal(got, want) {
		t.Errorf("the adapter's tensors are %v, and PEFT's %v", got, want)
	}
	copyFile(t, theirs, training.Resume)
	m := open(t, hybrid, Options{Slots: 2, MicroBatch: 512, Training: training})
	got, _ := gradients(t, m, want.Batch, want.Objective)
	assertTensorsClose(t, got, want.stored(t, m.policy[0].Trained(), "gradient."), 1e-4)
	assertSamplerAgreesWithTrainer(t, m, 1e-4)
}

func TestPreciseTensorsAreTrainedUnroundedOnAnyNumberOfDevices(t *testing.T) {
	want := readExpected(t, "qwen35")
	for _, count := range []int{1, 3} {
		m := openOn(t, testDevices(t, count, false), hybrid, Options{Precision: "bfloat16", Training: withCritic(fullTuning())})
		before := masters(m)
		update(t, m, want, 1e-4)
		updateValues(t, m, expected{Batch: candidates(), Clip: 10})
		after, layer := masters(m), m.policy[count-1].Layers[2]
		for i, spec := range transformer.Specs(layer)[:3] {
			isFloat32 := layer.Buffers[i].Shape.DType == dtypes.Float32
			if !isFloat32 || !slices.Equal(device.Download[float32](layer.Buffers[i]), after[spec.Name]) {
				t.Errorf("on %d devices, %s is not its master", count, spec.Name)
			}
			if slices.Equal(before[spec.Name], after[spec.Name]) {
				t.Errorf("on %d devices, %s did not move", count, spec.Name)
			}
		}
	}
}

// A storedTensor is read here without package checkpoint, which changes names.
type storedTensor struct {
	Type    string `json:"dtype"`
	Shape   []int
	Offsets [2]int `json:"data_offsets"`
	bytes   string
}

type storedFile map[string]storedTensor

func (f storedFile) names() (names []string) {
	for name, tensor := range f {
		names = append(names, fmt.Sprint(name, tensor.Shape))
	}
	slices.Sort(names)
	return names
}

func storedTensors(t *testing.T, path string) (tensors storedFile) {
	t.Helper()
	contents, err := os.ReadFile(path)
	check(t, err)
	decoder := json.NewDecoder(strings.NewReader(string(contents[8:])))
	check(t, decoder.Decode(&tensors))
	delete(tensors, "__metadata__")
	data := contents[8+int(contents[0])+int(contents[1])<<8:]
	for name, tensor := range tensors {
		tensor.bytes = string(data[tensor.Offsets[0]:tensor.Offsets[1]])
		tensor.Offsets = [2]int{}
		tensors[name] = tensor
	}
	return tensors
}

func TestANestedModelGoesOutAsItCameIn(t *testing.T) {
	saved, exported := t.TempDir(), t.TempDir()
	check(t, open(t, hybrid, Options{Training: fullTuning()}).SavePolicy(saved))
	check(t, Export(t.Context(), testDevice(t, false), find(t, saved), exported, "bfloat16"))

	want := storedTensors(t, filepath.Join(hybrid, checkpoint.WeightsFile))
	got := storedTensors(t, filepath.Join(exported, checkpoint.WeightsFile))
	if !slices.Equal(got.names(), want.names()) || want["mtp.fc.weight"].bytes == "" {
		t.Fatalf("the export has %v, want %v", got.names(), want.names())
	}
	for name, tensor := range want {
		isWidened := strings.HasSuffix(name, "dt_bias")
		if isWidened && got[name].Type != "F32" || !isWidened && !reflect.DeepEqual(got[name], tensor) {
			t.Errorf("%s has changed, and is %s", name, got[name].Type)
		}
	}
	var config struct {
		Architectures []string
		Text          struct{ DType string } `json:"text_config"`
	}
	readJSON(t, filepath.Join(exported, checkpoint.ConfigFile), &config)
	_, err := os.Stat(filepath.Join(exported, "preprocessor_config.json"))
	if config.Architectures[0] != "Qwen3_5ForConditionalGeneration" || config.Text.DType != "bfloat16" || err != nil {
		t.Errorf("the config says %+v, and the processor's gives %v", config, err)
	}
}

func TestQwen35IsLaidOutAsItsAuthorsShipIt(t *testing.T) {
	dir := shareddata.Path(t, "qwen/Qwen3.5-0.8B")
	a, err := readArchitecture(dir)
	check(t, err)
	parameters := 0
	for _, part := range transformer.New(a.config, 0).Base() {
		parameters += part.Size()
	}
	ends, err := checkpoint.ReadEndTokens(dir)
	check(t, err)
	if parameters != 752_393_024 || len(a.config.Frequencies) != 32 || a.MaxContext() != 262144 || !slices.Equal(ends, []int32{248044}) {
		t.Errorf("%d parameters, the ends %v, and %+v", parameters, ends, a)
	}
}

// edited returns a copy of a fixture, with some text of its config replaced.
func edited(t *testing.T, name, old, with string) (dir string) {
	t.Helper()
	dir = t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(name)))
	config, err := os.ReadFile(filepath.Join(dir, checkpoint.ConfigFile))
	check(t, err)
	if !strings.Contains(string(config), old) {
		t.Fatalf("the config has no %s", old)
	}
	check(t, os.WriteFile(filepath.Join(dir, checkpoint.ConfigFile), []byte(strings.Replace(string(config), old, with, 1)), 0o644))
	return dir
}

func TestOtherNetworksOfTheFamilyAreRefusedByName(t *testing.T) {
	const inText = `"head_dim": 16,`
	for want, change := range map[string][2]string{
		`"qwen3_5_moe" is not supported`: {`"qwen3_5"`, `"qwen3_5_moe"`},
		`"qwen4" is not supported`:       {`"qwen3_5"`, `"qwen4"`},
		`output_gate_type "sigmoid"`:     {inText, inText + `"output_gate_type": "sigmoid",`},
		`layer type "sliding_attention"`: {`"full_attention"`, `"sliding_attention"`},
		"lists 2 layers":                 {`"full_attention",`, ``},
		"linear_num_value_heads (5)":     {`"linear_num_value_heads": 6`, `"linear_num_value_heads": 5`},
		"quantised":                      {`"model_type": "qwen3_5",`, `"model_type": "qwen3_5", "quantization_config": {},`},
		"language_model.embed_tokens":    {`"vocab_size": 288`, `"vocab_size": 290`},
	} {
		if _, err := Find(t.Context(), edited(t, hybrid, change[0], change[1]), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	find(t, edited(t, hybrid, inText, inText+`"output_gate_type": "swish",`))
}

// make cuda-compile has cuDNN build those graphs.
func TestHeadsOf256GoToCuDNNOnlyOnHopper(t *testing.T) {
	a, err := readArchitecture(qwenFolder(t, smallHybrid))
	check(t, err)
	for card, want := range map[string]bool{"h100": true, "h200": true, "a100": false, "rtx5090": false, "80GB": false} {
		pool, err := CardPool(card)
		check(t, err)
		auto, err := Options{Context: 4096}.settle(a.config, pool)
		check(t, err)
		_, err = Options{Context: 4096, Attention: "cudnn"}.settle(a.config, pool)
		if auto.engine.Kernels.CuDNN != want || (err == nil) != want {
			t.Errorf("%s gets %+v, and asking for cuDNN gives %v", card, auto.engine.Kernels, err)
		}
	}
}
