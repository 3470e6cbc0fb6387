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

	"github.com/forage/forage/train/recipe"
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
			if value("em_after") < value("em_before")+0.2 || value("em_without_search") >= 0.05 {
				t.Errorf("the demo fell short:\n%s", progress)
			}
		})
	}
}

func TestTheDemoLearnsWithARecurrentModelAndWithForgetting(t *testing.T) {
	if os.Getenv("FORAGE_TEST_ACCEPTANCE") == "" {
		t.Skip("takes minutes: run make acceptance")
	}
	for _, args := range []string{
		"--architecture qwen3.5 --seed 1", "--architecture qwen3.5 --seed 2", "--architecture qwen3.5 --seed 3",
		"--set episode.on_full_context=forget --set episode.context=60", // an episode of two hops has 61 tokens
	} {
		if _, progress, value := playDemo(t, strings.Fields(args)...); value("em_after") < value("em_before")+0.5 {
			t.Errorf("%s fell short:\n%s", args, progress)
		}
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
