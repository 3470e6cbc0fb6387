package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
)

// playDemo returns the folder in which it ran, what it said, and a way to read its result.
func playDemo(t *testing.T, args ...string) (dir, progress string, value func(key string) float64) {
	var said bytes.Buffer
	demo := exec.CommandContext(t.Context(), "forage", append([]string{"demo", "--device", "cpu", "--json"}, args...)...)
	demo.Dir, demo.Stderr, demo.Env = t.TempDir(), &said, append(os.Environ(), "XLA_FLAGS=")
	output, err := demo.Output()
	if err != nil {
		t.Fatalf("%v\n%s", err, &said)
	}
	var got map[string]any
	check(t, json.Unmarshal(output, &got))
	t.Logf("%s", output)
	checkPromises(t, "demo.list", listJSON(t, "demo", string(output)))
	return demo.Dir, said.String(), func(key string) float64 { return got[key].(float64) }
}

func TestEveryDemoLearns(t *testing.T) {
	if os.Getenv("FORAGE_TEST_ACCEPTANCE") == "" {
		t.Skip("takes a quarter of an hour: run make acceptance")
	}
	for _, name := range recipe.Names() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Learning only the questions of one hop gives about 0.48.
			if _, progress, value := playDemo(t, "--recipe", name); value("em_after") < value("em_before")+0.2 || value("em_without_search") >= 0.05 {
				t.Errorf("the demo fell short:\n%s", progress)
			}
		})
	}
}

func TestTheDemoLearnsToSearch(t *testing.T) {
	if testing.Short() {
		t.Skip("takes minutes")
	}
	dir, progress, value := playDemo(t, "--seed", "2")
	if value("em_after") < max(0.9, value("em_before")+0.5) || value("em_without_search") >= 0.05 || value("format_rate_before") < 0.9 {
		t.Errorf("the demo fell short:\n%s", progress)
	}

	// The first command that it suggests must answer the question that it showed.
	shown := regexp.MustCompile(`(?s)\?  \((.*?)\).*forage ask (.*?) "(.*?)"`).FindStringSubmatch(progress)
	ask := exec.CommandContext(t.Context(), "forage", append(strings.Fields("ask --device cpu "+shown[2]), shown[3])...)
	ask.Dir = dir
	if answer, err := ask.Output(); err != nil || string(answer) != shown[1]+"\n" {
		t.Errorf("ask gave %q and %v, want %q", answer, err, shown[1])
	}

	t.Run("clients", func(t *testing.T) { useFromPython(t, filepath.Join(dir, "forage-demo")) })
	takeAFewStepsOfEveryMethod(t, filepath.Join(dir, "forage-demo"))
}

// takeAFewStepsOfEveryMethod starts from a demo's warm start, and shares one device so as to compile once.
func takeAFewStepsOfEveryMethod(t *testing.T, dir string) {
	s := &session{ctx: t.Context(), kind: plugin.CPU}
	defer s.unwind(0)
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
			d, out := demo{s, dir}, filepath.Join(t.TempDir(), "run")
			chosen, err := recipe.ParseSet(choice)
			check(t, err)
			p, err := d.plan([]recipe.Override{chosen, recipe.Set("seed", 2), recipe.Set("steps", 3), recipe.Set("synth.simulator.samples", 1)})
			check(t, err)
			p.simulator.Steps = 60
			if p.reinforced.Recipe == recipe.SearchMaster { // whose warm start is its own
				d.dir = t.TempDir()
				p, err = d.plan([]recipe.Override{chosen, recipe.Set("steps", 3), recipe.Set("selfplay.gate", false)})
				check(t, err)
				p.warm.Steps = 100
				check(t, d.warmUp(p))
			}
			check(t, d.reinforce(p, out))
			check(t, records.Read(filepath.Join(out, "metrics.jsonl"), func(m train.Metrics, _ int) error {
				if m[wanted] == 0 || m["advantage/nonzero_rate"] == 0 || !(m["gradient_norm"] > 0) || m["gap/max"] > 1e-3 {
					t.Errorf("want some %s, advantages and a gradient, and no gap: %v", wanted, m)
				}
				return nil
			}))
		})
	}
}
