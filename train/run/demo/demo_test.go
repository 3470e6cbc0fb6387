package demo

import (
	"path/filepath"
	"testing"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// TestEveryMethodTakesAFewSteps shares one warm start, and one device so as to compile once.
func TestEveryMethodTakesAFewSteps(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a minute")
	}
	t.Setenv("XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_cpu_use_fusion_emitters=false") // which compiles faster
	m, err := local.New(local.Options{Device: "cpu"})
	check(t, err)
	defer m.Close()
	planWith := func(d Demo, sets ...string) plan {
		overrides, err := recipe.ParseArgs(append(sets, "steps=3", "synth.simulator.samples=1", "selfplay.gate=false"))
		check(t, err)
		p, err := d.plan(overrides)
		check(t, err)
		return p
	}
	shared := Demo{Machine: m, Dir: t.TempDir(), Architecture: "qwen3"}
	check(t, shared.warmUp(t.Context(), planWith(shared, "seed=2")))

	for choice, wanted := range map[string]string{
		"credit.estimator=ppo":       "critic/gradient_norm",
		"credit.estimator=reinforce": "reward/em",
		"credit.estimator=rloo":      "reward/em",
		"recipe=stepsearch":          "reward/gain",
		"recipe=s3-r1":               "reward/recall",
		"recipe=slate":               "reward/think",
		"recipe=zerosearch":          "chat/reply_tokens",
		"recipe=searchmaster":        "proposer/searches",
	} {
		t.Run(choice, func(t *testing.T) {
			d, p := shared, planWith(shared, choice, "seed=2")
			p.simulator.Steps = 60
			if p.reinforced.Needs().SelfPlay { // whose warm start is its own
				d.Dir = t.TempDir()
				p = planWith(d, choice)
				p.warm.Steps = 100
				check(t, d.warmUp(t.Context(), p))
			}
			out := filepath.Join(t.TempDir(), "run")
			check(t, d.reinforce(t.Context(), p, out))
			check(t, records.Read(filepath.Join(out, "metrics.jsonl"), func(m train.Metrics, _ int) error {
				if m[wanted] == 0 || m["advantage/nonzero_rate"] == 0 || !(m["gradient_norm"] > 0) || m["gap/max"] > 1e-3 {
					t.Errorf("want some %s, advantages and a gradient, and no gap: %v", wanted, m)
				}
				return nil
			}))
		})
	}
}
