package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// playDemo returns the folder in which it ran, what it said, and a way to read its result.
func playDemo(t *testing.T, args ...string) (dir, progress string, value func(key string) float64) {
	var said bytes.Buffer
	demo := exec.CommandContext(t.Context(), "forage", append([]string{"demo", "--device", "cpu", "--json"}, args...)...)
	demo.Dir = t.TempDir()
	demo.Stderr = &said
	demo.Env = append(os.Environ(), "XLA_FLAGS=")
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
			_, progress, value := playDemo(t, "--recipe", name)
			if value("em_after") < value("em_before")+0.6 || value("em_without_search") >= 0.05 {
				t.Errorf("the demo fell short:\n%s", progress)
			}
		})
	}
}

// gainFiftyPoints plays a demo, and returns the folder of its run.
func gainFiftyPoints(t *testing.T, args string) (run string) {
	if os.Getenv("FORAGE_TEST_ACCEPTANCE") == "" {
		t.Skip("takes minutes: run make acceptance")
	}
	dir, progress, value := playDemo(t, strings.Fields(args)...)
	if value("em_after") < value("em_before")+0.5 {
		t.Errorf("%s fell short:\n%s", args, progress)
	}
	run = filepath.Join(dir, "forage-demo", "run")
	gap := 0.0
	for _, metrics := range metricsOf(t, run) {
		gap = max(gap, metrics["gap/max"])
	}
	t.Logf("the sampler and the trainer differ by at most %.0e", gap)
	if gap == 0 || gap > 1e-3 {
		t.Error("that is too much, or was not measured")
	}
	return run
}

func TestTheDemoLearnsWithARecurrentModelAndResumes(t *testing.T) {
	var run string
	for _, seed := range []string{"1", "2", "3"} {
		run = gainFiftyPoints(t, "--architecture qwen3.5 --seed "+seed)
	}
	surviveKills(t, run+"-again", "--config", filepath.Join(run, "config.yaml"), "--set", "deterministic=true")
}

func TestTheDemoLearnsWithForgetting(t *testing.T) {
	const context = 60 // an episode of two hops has 61 tokens
	run := &rundir.Run{Dir: gainFiftyPoints(t, fmt.Sprint("--set episode.on_full_context=forget --set episode.context=", context))}
	steps, err := run.RolloutSteps()
	check(t, err)
	episodes, err := rundir.ReadRollouts[rollout.Episode](run, steps[len(steps)-1])
	check(t, err)
	outgrewAndAnswered := func(e rollout.Episode) bool {
		length := len(e.Prompt)
		for _, turn := range e.Turns {
			length += len(turn.ActionTokens) + len(turn.ObservationTokens)
		}
		return length > context && e.End == rollout.Answered
	}
	if !slices.ContainsFunc(episodes, outgrewAndAnswered) {
		t.Error("no episode of the last step answered after it outgrew the context")
	}
}

func TestTheDemoLearnsWithNativeToolCalls(t *testing.T) {
	gainFiftyPoints(t, "--set episode.protocol=native")
}

func TestTheDemoLearnsByEveryLoss(t *testing.T) {
	for _, kind := range []string{"cispo", "dppo", "gspo"} {
		t.Run(kind, func(t *testing.T) { gainFiftyPoints(t, "--set optimizer.mini_batches=2 --set loss.kind="+kind) })
	}
}

func TestTheDemosWarmStartLearnsFromATeacherAlone(t *testing.T) {
	teacher := gainFiftyPoints(t, "")
	dir := filepath.Dir(teacher)
	student := filepath.Join(dir, "student")
	succeed(t, trainCommandWith(t, "--config", filepath.Join(teacher, "config.yaml"), "--out", student,
		"--set", "teacher.model="+teacher, "--set", "reward.em=0"))
	score := func(model string) float64 {
		command := fmt.Sprintf("eval --json --model %s --index %s/index --data %[2]s/test.jsonl --set eval.temperature=1", model, dir)
		var result struct{ EM float64 }
		check(t, json.Unmarshal([]byte(output(t, "forage", strings.Fields(command)...)), &result))
		return result.EM
	}
	before, after := score(filepath.Join(dir, "warm")), score(student)
	t.Logf("from %.2f to %.2f", before, after)
	if after < before+0.5 {
		t.Error("that is less than 50 points")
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
}
