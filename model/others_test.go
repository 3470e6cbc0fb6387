package model

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// These are of checkpoints as other trainers save them.

func copyOf(t *testing.T, name string) string {
	dir := t.TempDir()
	check(t, os.CopyFS(dir, os.DirFS(fixture(name))))
	return dir
}

func editJSON(t *testing.T, path string, changes map[string]any) {
	var keys map[string]any
	readJSON(t, path, &keys)
	maps.Copy(keys, changes)
	text, err := json.Marshal(keys)
	check(t, err)
	check(t, os.WriteFile(path, text, 0o644))
}

// resaved is the fixture qwen3, whose head is tied, with each tensor under the names that rename gives.
// One named as the head is zeroed if zeroesHead is set.
func resaved(t *testing.T, zeroesHead bool, rename func(name string) []string) string {
	c, dir := find(t, fixture("qwen3")), copyOf(t, "qwen3")
	var specs []checkpoint.Spec
	var contents []byte
	for _, spec := range transformer.Specs(c.layout().Base()...) {
		for _, name := range rename(spec.Name) {
			specs = append(specs, checkpoint.Spec{Name: name, Dims: spec.Dims})
			check(t, c.tensors.Read(spec, func(raw []byte, _ shapes.Shape) {
				if zeroesHead && name == checkpoint.HeadName {
					raw = make([]byte, len(raw))
				}
				contents = append(contents, raw...)
			}))
		}
	}
	check(t, checkpoint.WriteTensors(filepath.Join(dir, checkpoint.WeightsFile), specs, dtypes.Float16, nil, func(file io.Writer) error {
		_, err := file.Write(contents)
		return err
	}))
	return dir
}

func TestATiedHeadIsWhatWasSaved(t *testing.T) {
	const embedding = "model.embed_tokens.weight"
	embeddingAs := func(names ...string) func(string) []string {
		return func(name string) []string {
			if name == embedding {
				return names
			}
			return []string{name}
		}
	}
	e := readExpected(t, "qwen3")
	scores := func(dir string) []float32 { return score(t, open(t, dir, Options{}), lm.Policy, 1, e.everyToken()...) }
	for what, rename := range map[string]func(string) []string{
		"the head alone": embeddingAs(checkpoint.HeadName),
		"both, equal":    embeddingAs(embedding, checkpoint.HeadName),
		"compiled":       func(name string) []string { return []string{"_orig_mod." + name} },
	} {
		dir := resaved(t, false, rename)
		assertClose(t, what, scores(dir), slices.Concat(e.LogProbs...), 1e-4)
		if !find(t, dir).config.TiedHead {
			t.Errorf("%s: the head is not tied", what)
		}
	}

	// A head of zeros makes every token as likely as any other.
	differing, exported := resaved(t, true, embeddingAs(embedding, checkpoint.HeadName)), t.TempDir()
	c := find(t, differing)
	check(t, Export(t.Context(), testDevice(t, false), c, exported, "float32"))
	even := slices.Repeat([]float32{-float32(math.Log(float64(c.Tokenizer.Size())))}, len(slices.Concat(e.LogProbs...)))
	assertClose(t, "differing", scores(differing), even, 1e-4)
	assertClose(t, "exported", scores(exported), even, 1e-4)
	if a, err := readArchitecture(exported); err != nil || a.config.TiedHead {
		t.Errorf("the export's config ties the head, or gives %v", err)
	}
}

func TestAdaptersOfOtherTrainers(t *testing.T) {
	for _, c := range []struct {
		key   string
		value any
		want  string // in the error or the warning
	}{
		{"init_lora_weights", "pissa_niter_4", `not init_lora_weights="pissa_niter_4"`},
		{"use_dora", true, "not use_dora=true"},
		{"use_rslora", true, "not use_rslora=true"},
		{"rank_pattern", map[string]int{"v_proj": 2}, "not rank_pattern="},
		{"modules_to_save", []string{"lm_head"}, "not modules_to_save="},
		{"next_years_variant", 0.5, "not next_years_variant=0.5"},
		{"base_model_name_or_path", nil, "names no base model"},
		{"lora_alpha", 0, "has a lora_alpha of 0"},
		{"next_years_variant", false, ""},
		{"init_lora_weights", "gaussian", ""},
		{"revision", "unsloth", ""},
	} {
		dir := copyOf(t, "lora")
		editJSON(t, filepath.Join(dir, checkpoint.AdapterConfigFile), map[string]any{c.key: c.value})
		var said strings.Builder
		found, err := Find(t.Context(), dir, &said)
		if err == nil {
			found.Close()
		} else {
			fmt.Fprint(&said, err)
		}
		if !strings.Contains(said.String(), c.want) || c.want == "" && said.Len() > 0 {
			t.Errorf("%s=%v gave %q, want %q", c.key, c.value, &said, c.want)
		}
	}
}

func TestAnAdapterOfTheHeadOrTheEmbeddingIsRefused(t *testing.T) {
	for _, name := range []string{"lm_head.lora_A.weight", "model.embed_tokens.lora_embedding_A"} {
		dir := copyOf(t, "lora")
		specs := []checkpoint.Spec{{Name: "base_model.model." + name, Dims: []int{1}}}
		path := filepath.Join(dir, checkpoint.AdapterWeightsFile)
		check(t, checkpoint.WriteTensors(path, specs, dtypes.Float32, nil, func(file io.Writer) error {
			_, err := file.Write(make([]byte, 4))
			return err
		}))
		if _, err := Find(t.Context(), dir, io.Discard); err == nil || !strings.Contains(err.Error(), "merge_and_unload") {
			t.Errorf("%s gave %v", name, err)
		}
	}
}

func TestVerlsInnerAdapterIsPointedOut(t *testing.T) {
	dir := copyOf(t, "qwen2")
	check(t, os.CopyFS(filepath.Join(dir, "lora_adapter"), os.DirFS(fixture("lora"))))
	var said strings.Builder
	c, err := Find(t.Context(), dir, &said)
	check(t, err)
	c.Close()
	if !strings.Contains(said.String(), "lora_adapter is an adapter, which is not applied") {
		t.Errorf("it said %q", &said)
	}
}

func TestTheTokenizerBesideAnAdapterWins(t *testing.T) {
	dir, exported := copyOf(t, "lora"), t.TempDir()
	definition, err := os.ReadFile(fixture("qwen2/tokenizer.json"))
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "tokenizer.json"), definition, 0o644))
	const config = `{"eos_token": "<|im_start|>", "chat_template": "Task: {{ messages[0].content }}"}`
	check(t, os.WriteFile(filepath.Join(dir, "tokenizer_config.json"), []byte(config), 0o644))
	check(t, Export(t.Context(), testDevice(t, false), find(t, dir), exported, "float32"))
	for _, name := range []string{dir, exported} {
		c := find(t, name)
		outline, err := FindOutline(t.Context(), name, nil)
		check(t, err)
		t.Cleanup(outline.Tokenizer.Close)
		prompt, err := c.Tokenizer.Prompt([]lm.Message{{Role: "user", Content: "go"}})
		hasItsEnd := slices.Contains(c.EndTokens, 1) && slices.Contains(outline.EndTokens, 1)
		if err != nil || c.Tokenizer.Decode(prompt) != "Task: go" || !hasItsEnd {
			t.Errorf("the prompt is %q (%v), and the end tokens %v and %v", c.Tokenizer.Decode(prompt), err, c.EndTokens, outline.EndTokens)
		}
	}
}

func TestAnExportHasItsRopeUnderTheOlderKeysToo(t *testing.T) {
	for name, scaling := range map[string]string{"qwen3": "<nil>", "llama": "llama3"} {
		dir := t.TempDir()
		check(t, find(t, fixture(name)).companions().Write(dir, dtypes.Float32))
		var config struct {
			Theta      float64        `json:"rope_theta"`
			Scaling    map[string]any `json:"rope_scaling"`
			Parameters map[string]any `json:"rope_parameters"`
		}
		readJSON(t, filepath.Join(dir, checkpoint.ConfigFile), &config)
		if config.Theta != config.Parameters["rope_theta"] || fmt.Sprint(config.Scaling["rope_type"]) != scaling {
			t.Errorf("%s has %+v", name, config)
		}
	}
}
