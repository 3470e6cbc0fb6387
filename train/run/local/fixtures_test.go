package local_test

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/forage/forage/internal/doubles/mockvllm"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run"
	"github.com/forage/forage/train/run/local"
)

const tinyModel = "../../../model/testdata/qwen3"

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMachine(t testing.TB, devices int) *local.Machine {
	m, err := local.New(local.Options{Device: "cpu", Devices: devices})
	check(t, err)
	t.Cleanup(m.Close)
	return m
}

func settingsOf(t testing.TB, m *local.Machine, args ...string) recipe.Settings {
	overrides, err := recipe.ParseArgs(args)
	check(t, err)
	settings, err := m.Settings(overrides...)
	check(t, err)
	return settings
}

// tinyRun has an entropy bonus and a high rate, so that each step moves the policy far, whatever the rewards.
func tinyRun(t testing.TB, m *local.Machine, sets ...string) recipe.Settings {
	data := filepath.Join(t.TempDir(), "questions.jsonl")
	check(t, os.WriteFile(data, []byte(`{"question": "Where is Bath?", "answer": "Somerset", "context": "Bath is in Somerset."}
{"question": "Where is York?", "answer": "the north", "context": "York is in the north."}`), 0o644))
	const tiny = `steps=3 questions=4 samples=3 lora.rank=4 loss.entropy=1 optimizer.learning_rate=0.01 optimizer.warm_up=0
		episode.prompt={question} episode.reminder=? episode.forced_answer=<answer> episode.answer_tokens=4
		episode.turns=1 episode.turn_tokens=12 episode.context=96 engine.slots=1 engine.micro_batch=96 sampler.retries=0`
	files := []string{"model=" + tinyModel, "data=" + data, "sampler.adapters=" + t.TempDir()}
	return settingsOf(t, m, slices.Concat(files, strings.Fields(tiny), sets)...)
}

// trainBy returns the folder of a new run.
func trainBy(t testing.TB, m *local.Machine, settings recipe.Settings) string {
	dir := filepath.Join(t.TempDir(), "run")
	_, err := run.Trainer{Machine: m}.Start(t.Context(), dir, settings)
	check(t, err)
	return dir
}

func metricsOf(t testing.TB, dir string) []map[string]float64 {
	log, err := (&rundir.Run{Dir: dir}).Metrics()
	check(t, err)
	return log
}

// serveModel starts a stand-in for vLLM, which merges each adapter into weights of its own.
func serveModel(t testing.TB, m *local.Machine, dir string, slots int) *mockvllm.Server {
	dir, err := filepath.Abs(dir)
	check(t, err)
	device, _, err := m.Devices(t.Context())
	check(t, err)
	base, err := model.Find(t.Context(), dir, nil)
	check(t, err)
	open := func(adapter string) (mockvllm.Model, error) {
		name := dir
		if adapter != "" {
			name = filepath.Join(t.TempDir(), "adapter")
			if err := copyOnto(dir, adapter, name); err != nil {
				return nil, err
			}
		}
		checkpoint, err := model.Find(t.Context(), name, nil)
		if err != nil {
			return nil, err
		}
		loaded, err := model.Load(device, checkpoint, model.Options{Context: 256, Slots: slots})
		return completing(loaded), err
	}
	return mockvllm.Start(t, mockvllm.Options{Name: dir, Tokenizer: base.Tokenizer, Open: open})
}

// copyOnto copies an adapter and names its base anew, since vLLM puts it on its own model whatever it says.
func copyOnto(base, adapter, to string) error {
	if err := os.CopyFS(to, os.DirFS(adapter)); err != nil {
		return err
	}
	path := filepath.Join(to, "adapter_config.json")
	config, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return os.WriteFile(path, regexp.MustCompile(`"/.*"`).ReplaceAllLiteral(config, []byte(strconv.Quote(base))), 0o644)
}

func completing(sampler lm.Sampler) mockvllm.Model {
	return func(ctx context.Context, r mockvllm.Request) (mockvllm.Completion, error) {
		sampled, err := sampler.Sample(ctx, lm.Request{
			Context: r.Prompt, Seeds: []lm.Seed{lm.Seed(r.Seed)}, MaxTokens: r.MaxTokens, Temperature: r.Temperature, Stop: r.Stop,
		})
		if err != nil {
			return mockvllm.Completion{}, err
		}
		c := sampled[0]
		return mockvllm.Completion{Tokens: c.Tokens, LogProbs: c.LogProbs, IsCut: c.Finish == lm.TokenLimit}, nil
	}
}
