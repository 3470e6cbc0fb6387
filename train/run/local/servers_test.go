package local_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run"
	"github.com/forage/forage/train/run/local"
)

// TestScalingOut has one machine, so as to compile once.
func TestScalingOut(t *testing.T) {
	t.Setenv("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false") // which compiles faster
	m := newMachine(t, 3)
	trainer := run.Trainer{Machine: m}
	a, b := serveModel(t, m, tinyModel, 1), serveModel(t, m, tinyModel, 1)
	urls := "sampler.urls=[" + a.URL + "," + b.URL + "]"
	trained := filepath.Join(t.TempDir(), "run")

	t.Run("servers follow each update, and one may die", func(t *testing.T) {
		a.DieAfter(22) // 5 at the start and 12 a step
		defer a.DieAfter(-1)
		_, err := trainer.Start(t.Context(), trained, tinyRun(t, m, urls))
		check(t, err)
		log := metricsOf(t, trained)
		for i, step := range log {
			_, isWeighted := step["correction/capped"]
			hasMoved := i == 0 || step["kl"] >= 0.01
			isAllServed := step["sampled_tokens"] == 0 && step["excluded_rate"] == 0
			if step["gap/max"] > 1e-3 || !hasMoved || !isWeighted || !isAllServed || step["sampler/servers"] != []float64{2, 1, 1}[i] {
				t.Errorf("want a policy that moves, no gap, importance weights, and every episode from a server: %v", step)
			}
		}
		if _, adapters := b.Counts(); adapters != 0 || len(log) != 3 {
			t.Errorf("%d adapters are left after %d steps", adapters, len(log))
		}
	})

	t.Run("a run is evaluated on servers as it is here", func(t *testing.T) {
		texts := func(sets ...string) (said []string) {
			e := local.Evaluation{Settings: tinyRun(t, m, sets...), Modes: []eval.Mode{eval.Agent}, Control: "empty"}
			check(t, m.Evaluate(t.Context(), e, func(e local.Evaluated) error {
				for _, attempt := range e.Result.Attempts {
					said = append(said, fmt.Sprint(attempt.Last.Tokens()))
				}
				return nil
			}))
			return said
		}
		if here, there := texts("model="+trained), texts("model="+trained, urls); len(here) == 0 || !slices.Equal(here, there) {
			t.Errorf("here %q, and there %q", here, there)
		}
	})

	t.Run("refusals come before step 1", func(t *testing.T) {
		for complaint, set := range map[string]string{
			"needs LoRA":                                    "lora.rank=0",
			"needs sampler.adapters":                        "sampler.adapters=",
			"a server takes only 256":                       "episode.context=257",
			"set sampler.model":                             "model=" + trained,
			"does not hold the model that is being trained": "model=" + trained + " sampler.model=" + a.Name,
		} {
			out := filepath.Join(t.TempDir(), "run")
			_, err := trainer.Start(t.Context(), out, tinyRun(t, m, append(strings.Fields(set), urls)...))
			if err == nil || !strings.Contains(err.Error(), complaint) {
				t.Errorf("%s gave %v, want %q", set, err, complaint)
			}
			if _, err := os.Stat(out); err == nil {
				t.Errorf("%s left a run", set)
			}
		}
	})

	t.Run("what servers sample counts towards the budget", func(t *testing.T) {
		log := metricsOf(t, trainBy(t, m, tinyRun(t, m, urls, "steps=9", "token_budget=400")))
		var sampled float64
		for _, step := range log {
			sampled += step["sampler/sampled_tokens"]
		}
		if sampled < 400 || sampled-log[len(log)-1]["sampler/sampled_tokens"] >= 400 {
			t.Errorf("%d steps sampled %v tokens", len(log), sampled)
		}
	})

	t.Run("with a lag, each step but a start's first is played under older weights, and counts its own tokens", func(t *testing.T) {
		dir := trainBy(t, m, tinyRun(t, m, urls, "sampler.lag=1"))
		_, err := trainer.Resume(t.Context(), dir, recipe.Set("steps", 5))
		check(t, err)
		log := metricsOf(t, dir)
		for i, lag := range []float64{0, 1, 1, 0, 1} {
			step := log[i]
			surplus := step["sampler/sampled_tokens"] - 12*step["action_tokens"]
			hasGap := step["gap/max"] > 1e-2
			if step["step"] != float64(i+1) || step["sampler/lag"] != lag || hasGap != (lag == 1) || math.Abs(surplus) > 0.5 {
				t.Errorf("step %d has %v", i+1, step)
			}
		}
	})

	t.Run("a simulator has a device of its own", func(t *testing.T) {
		setup, err := m.Open(t.Context(), tinyRun(t, m, "recipe=zerosearch", "chat.devices=1", "chat.context=128", "steps=1"))
		check(t, err)
		defer setup.Close()
		_, err = setup.Load(t.Context(), "")
		check(t, err)
		policy, simulator, err := m.Devices(t.Context())
		check(t, err)
		if policy.Count() != 2 || simulator.Count() != 1 || simulator.PeakBytes() == 0 {
			t.Errorf("the policy has %d devices, and the simulator %d with %d bytes",
				policy.Count(), simulator.Count(), simulator.PeakBytes())
		}
	})
}
