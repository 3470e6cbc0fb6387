package main

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/doubles/mockvllm"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

const tinyModel = "../../model/testdata/qwen3"

// tinyRun has an entropy bonus and a high rate, so that each step moves the policy far, whatever the rewards.
func tinyRun(t testing.TB, s *session, sets ...string) recipe.Settings {
	data := filepath.Join(t.TempDir(), "questions.jsonl")
	check(t, os.WriteFile(data, []byte(`{"question": "Where is Bath?", "answer": "Somerset", "context": "Bath is in Somerset."}
{"question": "Where is York?", "answer": "the north", "context": "York is in the north."}`), 0o644))
	var overrides []recipe.Override
	for _, set := range append([]string{
		"model=" + tinyModel, "data=" + data, "steps=3", "questions=4", "samples=3", "lora.rank=4", "loss.entropy=1", "optimizer.learning_rate=0.01", "optimizer.warm_up=0",
		"episode.prompt={question}", "episode.reminder=?", "episode.forced_answer=<answer>", "episode.answer_tokens=4", "episode.turns=1", "episode.turn_tokens=12", "episode.context=96",
		"engine.slots=1", "engine.micro_batch=96", "sampler.retries=0", "sampler.adapters=" + t.TempDir(),
	}, sets...) {
		o, err := recipe.ParseSet(set)
		check(t, err)
		overrides = append(overrides, o)
	}
	settings, err := s.settings(overrides...)
	check(t, err)
	return settings
}

func metricsOf(t testing.TB, run string) (log []train.Metrics) {
	check(t, records.Read(filepath.Join(run, "metrics.jsonl"), func(m train.Metrics, _ int) error {
		log = append(log, m)
		return nil
	}))
	return log
}

// serveModel starts a stand-in for vLLM, which merges each adapter into weights of its own.
func serveModel(t testing.TB, s *session, dir string, slots int) *mockvllm.Server {
	dir, err := filepath.Abs(dir)
	check(t, cmp.Or(err, s.openDevice(false)))
	d := s.device
	base, err := s.find(dir)
	check(t, err)
	return mockvllm.Start(t, mockvllm.Options{Name: dir, Tokenizer: base.Tokenizer, Open: func(adapter string) (lm.Sampler, error) {
		name := dir
		if adapter != "" { // which vLLM puts on its own model, whatever the adapter says
			name = filepath.Join(t.TempDir(), "adapter")
			config, err := os.ReadFile(filepath.Join(adapter, "adapter_config.json"))
			config = regexp.MustCompile(`"/.*"`).ReplaceAllLiteral(config, []byte(strconv.Quote(dir)))
			if err := cmp.Or(err, os.CopyFS(name, os.DirFS(adapter)), os.WriteFile(filepath.Join(name, "adapter_config.json"), config, 0o644)); err != nil {
				return nil, err
			}
		}
		checkpoint, err := model.Find(t.Context(), name, nil)
		if err != nil {
			return nil, err
		}
		return model.Load(d, checkpoint, model.Options{Context: 256, Slots: slots})
	}})
}

// TestScalingOut has one session, so as to compile once.
func TestScalingOut(t *testing.T) {
	s := &session{ctx: t.Context(), kind: plugin.CPU, devices: 3}
	defer s.unwind(0)
	a, b := serveModel(t, s, tinyModel, 1), serveModel(t, s, tinyModel, 1)
	urls, run := "sampler.urls=["+a.URL+","+b.URL+"]", filepath.Join(t.TempDir(), "run")

	t.Run("servers follow each update, and one may die", func(t *testing.T) {
		a.DieAfter(22) // 5 at the start and 12 a step
		defer a.DieAfter(-1)
		_, err := s.startRun(tinyRun(t, s, urls), run, 1)
		check(t, err)
		log := metricsOf(t, run)
		for i, m := range log {
			_, isCorrected := m["correction/capped"]
			if m["gap/max"] > 1e-3 || i > 0 && m["kl"] < 0.01 || !isCorrected || m["sampled_tokens"] != 0 || m["excluded_rate"] != 0 || m["sampler/servers"] != []float64{2, 1, 1}[i] {
				t.Errorf("want a policy that moves, no gap, the correction, and every episode from a server: %v", m)
			}
		}
		if _, adapters := b.Counts(); adapters != 0 || len(log) != 3 {
			t.Errorf("%d adapters are left after %d steps", adapters, len(log))
		}
	})

	t.Run("a run is evaluated on servers as it is here", func(t *testing.T) {
		defer s.unwind(len(s.cleanups))
		var texts [2][]string
		for i, sets := range [][]string{{"model=" + run}, {"model=" + run, urls}} {
			settings := tinyRun(t, s, sets...)
			files, err := readQuestions(s.ctx, settings.Data)
			check(t, err)
			env, err := s.loadAgent(&settings, corpus{Searcher: eval.Empty{}})
			check(t, err)
			result, err := s.score(settings, env, eval.Job{Mode: eval.Agent}, rollout.Tasks(files...))
			check(t, err)
			for _, attempt := range result.Attempts {
				texts[i] = append(texts[i], transcript(attempt, env))
			}
		}
		if len(texts[0]) == 0 || !slices.Equal(texts[0], texts[1]) {
			t.Errorf("here %q, and there %q", texts[0], texts[1])
		}
	})

	t.Run("refusals come before step 1", func(t *testing.T) {
		for complaint, set := range map[string]string{
			"needs LoRA": "lora.rank=0", "needs sampler.adapters": "sampler.adapters=", "a server takes only 256": "episode.context=257",
			"set sampler.model": "model=" + run, "does not hold the model that is being trained": "model=" + run + " sampler.model=" + a.Name,
		} {
			out := filepath.Join(t.TempDir(), "run")
			if _, err := s.startRun(tinyRun(t, s, append(strings.Fields(set), urls)...), out, 1); err == nil || !strings.Contains(err.Error(), complaint) {
				t.Errorf("%s gave %v, want %q", set, err, complaint)
			}
			if _, err := os.Stat(out); err == nil {
				t.Errorf("%s left a run", set)
			}
		}
	})

	t.Run("a budget ends a run", func(t *testing.T) {
		run := filepath.Join(t.TempDir(), "run")
		_, err := s.startRun(tinyRun(t, s, urls, "steps=9", "token_budget=400"), run, 1)
		check(t, err)
		log := metricsOf(t, run)
		if _, last, err := openCheckpoint(run, true); err != nil || last.Step != len(log) || sampledIn(log...) < 400 || sampledIn(log[:len(log)-1]...) >= 400 {
			t.Errorf("%d steps sampled %v tokens, and step %d was saved (%v)", len(log), sampledIn(log...), last.Step, err)
		}
	})

	t.Run("with a lag, each step but a start's first is played under older weights, and counts its own tokens", func(t *testing.T) {
		run := filepath.Join(t.TempDir(), "run")
		_, err := s.startRun(tinyRun(t, s, urls, "sampler.lag=1"), run, 1)
		check(t, err)
		_, err = s.resumeRun(run, recipe.Set("steps", 5))
		check(t, err)
		log := metricsOf(t, run)
		for i, lag := range []float64{0, 1, 1, 0, 1} {
			m := log[i]
			const probe = 2 * 4 * 32 // that each start samples, at the most
			surplus := m["sampler/sampled_tokens"] - 12*m["action_tokens"]
			if m["step"] != float64(i+1) || m["sampler/lag"] != lag || (m["gap/max"] > 1e-2) != (lag == 1) || math.Abs(surplus) > 0.5+(1-lag)*probe {
				t.Errorf("step %d has %v", i+1, m)
			}
		}
	})

	t.Run("a simulator has a device of its own", func(t *testing.T) {
		settings := tinyRun(t, s, "recipe=zerosearch", "chat.devices=1", "chat.context=128", "steps=1")
		trainer := &training{session: s, settings: settings}
		defer s.unwind(len(s.cleanups))
		check(t, cmp.Or(trainer.readInputs(), trainer.loadModel("")))
		before := s.device.PeakBytes()
		_, err := trainer.helper.loaded.Sample(s.ctx, lm.Request{Context: []int32{1, 2}, Seeds: []lm.Seed{1}, MaxTokens: 2})
		if check(t, err); s.device.Count() != 2 || s.aside.device.Count() != 1 || s.aside.device.PeakBytes() == 0 || s.device.PeakBytes() != before {
			t.Errorf("the policy has %d devices and the simulator %d", s.device.Count(), s.aside.device.Count())
		}
	})
}
