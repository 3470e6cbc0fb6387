package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forage/forage/internal/golden"
)

// buildExample builds examples/recipe in a module of its own, from which nothing internal can be imported.
func buildExample(t *testing.T) (program string) {
	root, dir := filepath.Join(packageDir, "../.."), t.TempDir()
	for _, name := range []string{"go.mod", "go.sum", "examples/recipe/main.go"} {
		check(t, os.WriteFile(filepath.Join(dir, filepath.Base(name)), []byte(golden.Read(t, filepath.Join(root, name))), 0o644))
	}
	if lines := strings.Count(golden.Read(t, filepath.Join(dir, "main.go")), "\n"); lines >= 80 {
		t.Errorf("the example has %d lines", lines)
	}
	output(t, "go", "-C", dir, "mod", "edit", "-module", "example.com/extremes", "-require", module+"@v0.0.0", "-replace", module+"="+root)
	output(t, "go", "-C", dir, "build", "-buildvcs=false", "-o", "extremes")
	return filepath.Join(dir, "extremes")
}

func TestAMethodFromAnotherModuleHasARunsWholeLife(t *testing.T) {
	program := buildExample(t)
	enterReleased(t)
	command := func(dir string, more ...string) *exec.Cmd {
		args := []string{dir, "runs/search-r1/config.yaml", "steps=12", "save.every=3", "eval.data=questions.jsonl", "custom.price=0.25"}
		return exec.CommandContext(t.Context(), program, append(args, more...)...)
	}
	said := succeed(t, command("unbroken"))
	for _, want := range []string{"defaults of extremes", "custom.price=0.25  (default: 0.05)", "Plan: ", "held-out em"} {
		if !strings.Contains(said, want) {
			t.Errorf("it did not say %q:\n%s", want, said)
		}
	}
	m := metricsOf(t, "unbroken")[0]
	if m["searches"] == 0 || math.Abs(m["reward/price"]+0.25*m["searches"]) > 1e-9 || m["excluded_rate"] != 0.5 {
		t.Errorf("want searches that cost 0.25, and two of four episodes trained: %v", m)
	}

	killAfter(t, command("killed"), "killed", 4, false)
	if said := succeed(t, command("killed")); !strings.Contains(said, "Resuming after step") {
		t.Errorf("it did not resume:\n%s", said)
	}
	compareRuns(t, "unbroken", "killed", 12)
	if said, err := command("killed", "steps=13", "custom.price=1").CombinedOutput(); !bytes.Contains(said, []byte("custom.price was")) {
		t.Errorf("resuming with another price gave %v: %s", err, said)
	}
	useWithoutItsMethod(t, "killed")
}

// useWithoutItsMethod gives a run to the forage command, which knows nothing of its method.
func useWithoutItsMethod(t *testing.T, dir string) {
	var scores struct{ EM float64 }
	printed := mustRun(t, "eval --json --data questions.jsonl --index index --set deterministic=true --model "+dir)
	check(t, json.Unmarshal([]byte(printed[0]), &scores))
	if during := metricsOf(t, dir)[11]["eval/em"]; scores.EM != during {
		t.Errorf("forage eval gives %v, and training gave %v", scores.EM, during)
	}
	mustRun(t, "export --out exported "+dir)
	if card := golden.Read(t, "exported/README.md"); !strings.Contains(card, "extremes") {
		t.Errorf("the card does not name the method:\n%s", card)
	}
	mustRun(t, "view --html page.html "+dir)
	if !strings.Contains(golden.Read(t, "page.html"), "reward/price") {
		t.Error("the viewer's page lacks the method's reward")
	}
	if e := estimateOf(t, "--run "+dir); e.Lengths.Source != dir || !(e.Seconds > 0) {
		t.Errorf("the plan's estimate is %+v", e)
	}
	ask := routeRequest{route: "POST /v1/chat/completions", body: askReleasedQuestion + "}"}
	if _, replies := listRoutes(t, "serve --index index --model "+dir, []routeRequest{ask}); !strings.Contains(replies[0], ": 200 ") {
		t.Errorf("the server replied %s", replies[0])
	}
	err := runInProcess(t.Context(), t, []string{"train", "--resume", dir, "--steps", "13"}, func(string) {})
	if !strings.Contains(fmt.Sprint(err), "trained by its own program") {
		t.Errorf("forage train --resume gave %v", err)
	}
}
