package main

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/train/recipe"
)

func TestSeedsAreTrainedTabulatedAndPlotted(t *testing.T) {
	enterReleased(t)
	for _, seed := range []string{"7", "8"} {
		mustRun(t, "train --config runs/search-r1/config.yaml --steps 1 --eval-data questions.jsonl --seed "+seed+" --out s"+seed)
		if config := golden.Read(t, "s"+seed+"/config.yaml"); !strings.Contains(config, "\nseed: "+seed+"\n") {
			t.Errorf("the run has not the seed %s:\n%s", seed, config)
		}
	}
	// The second run is given as a shell expands a=s{7,8}.
	var cell struct {
		Seeds []struct{ Path string }
	}
	check(t, json.Unmarshal([]byte(mustRun(t, "compare --group a=s7 a=s8 --json --plot a.svg --curve reward --curve eval/f1")[0]), &cell))
	if len(cell.Seeds) != 2 || cell.Seeds[1].Path != "s8" {
		t.Errorf("the seeds are %v", cell.Seeds)
	}
	if svg := golden.Read(t, "a.svg"); !regexp.MustCompile(`(?s)>reward<.*>eval/f1<.*>a \(n = 2\)<`).MatchString(svg) {
		t.Errorf("the plot is\n%s", svg)
	}
	if text := strings.Join(mustRun(t, "compare --group a=s? --format latex --metric f1"), "\n"); !strings.Contains(text, "is f1:") ||
		!strings.Contains(text, "\na & 2 & ") {
		t.Errorf("the table is\n%s", text)
	}
	for args, want := range map[string]string{
		"--group a s7 s8":                       `"s7" is in no group`,
		"--group a=s7 b=s8":                     `"b=s8" is in no group`,
		"--group a=s7 --plot s8/metrics.jsonl":  "must end in .svg",
		"--group a=s7 --curve reward":           "--curve needs --plot",
		"--group a=s7 --plot b.svg --curve rew": "s7 has logged no rew: give --curve one of ",
		"--group a=s7 --metric EM":              "unknown metric",
		"--group a=s7 --format html":            "unknown format",
		"s7 s8 --format latex":                  "need --group",
	} {
		err := runInProcess(t.Context(), t, strings.Fields("compare "+args), func(line string) { t.Errorf("%s printed %s", args, line) })
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

// TestTheSeedsScriptUsesWhatExists runs it with a forage that only prints its arguments, since the real one takes minutes.
func TestTheSeedsScriptUsesWhatExists(t *testing.T) {
	folder, err := filepath.Abs("../../examples/seeds")
	check(t, err)
	const printing = `forage() { printf '%s\t' forage "$@" >>calls; echo >>calls; }; pdflatex() { :; }; export -f forage pdflatex
		mkdir world; printf '"#1\n1\n' >world/test.jsonl; "$0/run.sh" . && cat calls`
	script := exec.CommandContext(t.Context(), "bash", "-c", printing, folder)
	script.Dir = t.TempDir()
	calls, err := script.Output()
	check(t, err)
	for call := range strings.Lines(string(calls)) {
		app := newApp()
		doNothing(app.Commands)
		if err := app.Run(strings.Split(strings.TrimSpace(call), "\t")); err != nil {
			t.Errorf("%s: %v", call, err)
		}
	}
	if runs := strings.Count(string(calls), "\t--seed\t"); runs != 6 {
		t.Errorf("it trains %d seeds:\n%s", runs, calls)
	}
	settings, err := recipe.ReadConfig(folder + "/tiny.yaml")
	check(t, err)
	_, err = recipe.Load(false, settings...)
	check(t, err)
}
