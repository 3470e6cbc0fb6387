package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/device/cpu"
)

// encoded is what transformers computed.
type encoded struct {
	Texts    []string
	Pairs    [][2]string
	Encoders []struct {
		Name, Pooling string
		MaxTokens     int
		Vectors       [][]float32
	}
	Rerankers []struct {
		Name   string
		Scores []float32
	}
}

func readEncoded(t *testing.T) (e encoded) {
	readJSON(t, fixture("encoders.json"), &e)
	return e
}

// findTestEncoder takes a fixture's name, or that of a model on the hub.
func findTestEncoder(t *testing.T, name string) *EncoderCheckpoint {
	t.Helper()
	if !strings.Contains(name, "/") {
		name = fixture(name)
	} else if testing.Short() && !filepath.IsAbs(name) {
		t.Skip("downloads a model")
	}
	c, err := FindEncoder(t.Context(), name, nil)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

func openEncoderOn(t *testing.T, d *Device, name string, o EncoderOptions) *Encoder {
	t.Helper()
	o.Precision = cmp.Or(o.Precision, "float32")
	e, err := LoadEncoder(d, findTestEncoder(t, name), o)
	check(t, err)
	t.Cleanup(e.Close)
	return e
}

// eachKernels runs a test with every set that the device has.
func eachKernels(t *testing.T, name string, test func(t *testing.T, kernels string)) {
	for _, set := range cpu.Available() {
		if set == cpu.Portable || !testDevice(t, false).IsGPU() && set <= cpu.AVX512 {
			t.Run(name+"/"+set.String(), func(t *testing.T) { test(t, set.String()) })
		}
	}
}

func encodeAll(t *testing.T, e *Encoder, texts ...string) []float32 {
	t.Helper()
	vectors, _, err := e.Encode(t.Context(), texts)
	check(t, err)
	return slices.Concat(vectors...)
}

func TestVectorsMatchTransformers(t *testing.T) {
	want := readEncoded(t)
	for _, model := range want.Encoders {
		eachKernels(t, model.Name+"/"+model.Pooling, func(t *testing.T, kernels string) {
			o := EncoderOptions{Kernels: kernels} // so that the pooling and the limit are the folder's
			if model.Pooling == "cls" {
				o.Pooling, o.MaxTokens = model.Pooling, model.MaxTokens
			}
			got := encodeAll(t, openEncoderOn(t, testDevice(t, false), model.Name, o), want.Texts...)
			assertClose(t, "vectors", got, slices.Concat(model.Vectors...), 1e-4)
		})
	}
}

func TestScoresMatchTransformers(t *testing.T) {
	want := readEncoded(t)
	for _, model := range want.Rerankers {
		eachKernels(t, model.Name, func(t *testing.T, kernels string) {
			got, err := openEncoderOn(t, testDevice(t, false), model.Name, EncoderOptions{Kernels: kernels}).Score(t.Context(), want.Pairs)
			check(t, err)
			assertClose(t, "scores", got, model.Scores, 1e-4)
		})
	}
}

// The pairs and their scores are from the card of cross-encoder/ms-marco-MiniLM-L6-v2.
func TestTheRerankerGivesItsCardsScores(t *testing.T) {
	const question = "How many people live in Berlin?"
	reranker := openEncoderOn(t, testDevice(t, false), "cross-encoder/ms-marco-MiniLM-L6-v2", EncoderOptions{})
	got, err := reranker.Score(t.Context(), [][2]string{
		{question, "Berlin had a population of 3,520,031 registered inhabitants in an area of 891.82 square kilometers."},
		{question, "Berlin is well known for its museums."},
	})
	check(t, err)
	assertClose(t, "scores", got, []float32{8.607138, -4.320078}, 1e-4)
}

func TestEncodersInBFloat16StayNearFloat32(t *testing.T) {
	want, standIn := readEncoded(t), openStandIns(t, 1, slices.Clone)
	for _, model := range want.Encoders[:3] {
		for name, d := range map[string]*Device{"tuned": testDevice(t, false), "cuDNN": standIn} {
			o := EncoderOptions{Pooling: model.Pooling, MaxTokens: model.MaxTokens, Precision: "bfloat16"}
			got := encodeAll(t, openEncoderOn(t, d, model.Name, o), want.Texts...)
			assertClose(t, model.Name+" by "+name, got, slices.Concat(model.Vectors...), 0.02)
		}
	}
}

func TestATextsVectorDoesNotDependOnItsBatch(t *testing.T) {
	var texts []string
	for i := range 700 { // which fill batches both with their tokens, and with their number
		texts = append(texts, strings.Repeat(fmt.Sprint(i%10, " "), max(i-560, i%3)))
	}
	for _, name := range []string{"bert", "qwen3-embedding"} {
		eachKernels(t, name, func(t *testing.T, kernels string) {
			e := openEncoderOn(t, testDevice(t, false), name, EncoderOptions{Kernels: kernels})
			together, width := encodeAll(t, e, texts...), e.checkpoint.Width()
			for i := 0; i < len(texts); i += 53 {
				assertClose(t, "a vector", together[i*width:][:width], encodeAll(t, e, texts[i]), 1e-5)
			}
		})
	}
}

func TestAnEncoderCountsWhatItCutsAndTakesTextAsText(t *testing.T) {
	e := openEncoderOn(t, testDevice(t, false), "bert", EncoderOptions{MaxTokens: 7})
	vectors, cut, err := e.Encode(t.Context(), []string{"a b c d e", "a b c d e f", "[SEP]", "[ sep ]"})
	check(t, err)
	if cut != 1 {
		t.Errorf("%d texts were cut, want 1", cut)
	}
	assertClose(t, "a text that is cut", vectors[1], vectors[0], 1e-6)
	assertClose(t, "a special token's spelling", vectors[2], vectors[3], 1e-6)
}

func TestAnEncoderFreesAllItsBuffers(t *testing.T) {
	d := testDevice(t, false)
	before := d.group[0].Usage().Buffers
	e := openEncoderOn(t, d, "qwen3-embedding", EncoderOptions{})
	encodeAll(t, e, readEncoded(t).Texts...)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := e.Encode(ended, []string{"a"}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call gave %v", err)
	}
	e.Close()
	if _, _, err := e.Encode(t.Context(), []string{"a"}); !errors.Is(err, errClosed) || d.group[0].Usage().Buffers != before {
		t.Errorf("a closed encoder gave %v, and left %d buffers", err, d.group[0].Usage().Buffers-before)
	}
}

// editedEncoder copies the BERT fixture under a name. A file with no text is removed.
func editedEncoder(t *testing.T, name string, files map[string]string) string {
	dir := filepath.Join(t.TempDir(), name)
	check(t, os.CopyFS(dir, os.DirFS(fixture("bert"))))
	for file, text := range files {
		check(t, os.RemoveAll(filepath.Join(dir, file)))
		if text != "" {
			check(t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o644))
		}
	}
	return dir
}

func TestAFolderSaysHowItsEncoderIsUsed(t *testing.T) {
	const prompts, pooling, length = "config_sentence_transformers.json", "1_Pooling/config.json", "sentence_bert_config.json"
	older := map[string]string{
		prompts: "", length: `{"max_seq_length": 99}`, pooling: `{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}`,
	}
	for want, dir := range map[string]string{
		`mean 150 "q: " "d: "`:           editedEncoder(t, "e5-base-v2", nil),
		`mean 150 "query: " "passage: "`: editedEncoder(t, "e5-base-v2", map[string]string{prompts: ""}),
		`cls 99 "" ""`:                   editedEncoder(t, "a", older),
		`lasttoken 150 "q: " "d: "`:      editedEncoder(t, "a", map[string]string{pooling: `{"pooling_mode": ["lasttoken"]}`}),
		` 150 "" ""`:                     editedEncoder(t, "e5-large-instruct", map[string]string{prompts: "", "modules.json": ""}),
	} {
		c := findTestEncoder(t, dir)
		if got := fmt.Sprintf("%s %d %q %q", c.Pooling, c.MaxTokens, c.QueryPrefix, c.PassagePrefix); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnEncoderThatWouldBeComputedWronglyIsRefused(t *testing.T) {
	const prompts, pooling = "config_sentence_transformers.json", "1_Pooling/config.json"
	config, err := os.ReadFile(fixture("bert/config.json"))
	check(t, err)
	withConfig := func(old, edited string) map[string]string {
		return map[string]string{"config.json": strings.Replace(string(config), old, edited, 1)}
	}
	for want, files := range map[string]map[string]string{
		`the pooling "max" is not supported`:      {pooling: `{"pooling_mode_max_tokens": true}`},
		`the pooling "cls+mean" is not supported`: {pooling: `{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": true}`},
		"leaves out the prompt":                   {pooling: `{"pooling_mode": "mean", "include_prompt": false}`},
		"1_Pooling/config.json":                   {pooling: ""},
		"models.Dense is not supported":           {"modules.json": `[{"path": "2_Dense", "type": "sentence_transformers.models.Dense"}]`},
		`the similarity "dot"`:                    {"modules.json": "[]", prompts: `{"similarity_fn_name": "dot"}`},
		`the architecture "mpnet"`:                withConfig(`"bert"`, `"mpnet"`),
		`the activation "gelu_new"`:               withConfig(`"gelu"`, `"gelu_new"`),
		"unexpected tensor encoder.layer.1":       withConfig(`"num_hidden_layers": 2`, `"num_hidden_layers": 1`),
		"is cut off":                              {"model.safetensors": "torn"},
		"it has no config.json":                   {"config.json": ""},
	} {
		if _, err := FindEncoder(t.Context(), editedEncoder(t, "a", files), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	unpooled := findTestEncoder(t, editedEncoder(t, "a", map[string]string{"modules.json": ""}))
	for want, o := range map[string]EncoderOptions{
		"does not say how it pools": {}, `the pooling "max"`: {Pooling: "max"},
		"made for at most 160": {Pooling: "cls", MaxTokens: 161}, "needs at least": {Pooling: "cls", MaxTokens: 2},
	} {
		if _, err := LoadEncoder(testDevice(t, false), unpooled, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
