package learn

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A device is known only by its plans.
type device struct {
	card                      string
	weights                   float64
	warmSeconds               float64
	float32Step, bfloat16Step float64
}

// chooseOn opens a job in a new folder, which runs nothing but plans.
func chooseOn(t *testing.T, d device, job Job, sets ...string) *folder {
	t.Helper()
	m, err := local.New(local.Options{Device: "cpu", Card: d.card})
	check(t, err)
	job.Settings, err = recipe.ParseArgs(append(sets, "model=m"))
	check(t, err)
	job.Machine, job.Log, job.Documents, job.Dir = m, io.Discard, []string{"."}, t.TempDir()
	job.Forage = func(_ context.Context, stdout io.Writer, args ...string) error {
		config, err := recipe.ReadConfig(args[slices.Index(args, "--config")+1])
		s, loadErr := recipe.Load(false, config...)
		seconds := map[string]float64{"float32": d.float32Step, "bfloat16": d.bfloat16Step}[s.Engine.Precision]
		if s.Needs().Demonstrations {
			seconds = d.warmSeconds
		}
		_, printErr := fmt.Fprintf(stdout, `{"seconds_per_step": %v, "phases": [{"weights": %.0f}]}`, seconds, d.weights)
		return errors.Join(err, loadErr, printErr)
	}
	f, err := job.open(t.Context())
	check(t, err)
	t.Cleanup(f.close)
	return f
}

func TestStepsFitTheTimeAndTheData(t *testing.T) {
	slow := device{warmSeconds: 10, float32Step: 36, bfloat16Step: 36}
	fast := device{warmSeconds: 0.01, float32Step: 0.01, bfloat16Step: 0.01}
	for name, c := range map[string]struct {
		f           *folder
		warm, agent int
	}{
		"an hour":          {chooseOn(t, slow, Job{}), 144, 60},
		"half an hour":     {chooseOn(t, slow, Job{Hours: 0.5}), 72, 30},
		"a minute":         {chooseOn(t, slow, Job{Hours: 1.0 / 60}), 30, 10},
		"few questions":    {chooseOn(t, fast, Job{}, "synth.documents.count=400"), 53, 120},
		"the user's steps": {chooseOn(t, fast, Job{WarmSteps: 500}, "steps=700", "synth.documents.count=200"), 500, 700},
	} {
		if c.f.warm.Steps != c.warm || c.f.agent.Steps != c.agent {
			t.Errorf("%s gave %d and %d steps", name, c.f.warm.Steps, c.f.agent.Steps)
		}
	}
	if f := chooseOn(t, slow, Job{Hours: 2}); f.warmSteps(200) != 50 || f.agentSteps(200) != 75 {
		t.Errorf("200 questions, where more were hoped for, gave %d and %d steps", f.warmSteps(200), f.agentSteps(200))
	}
}

func TestChoicesSuitTheDeviceAndGiveWayToTheUser(t *testing.T) {
	level, quickInHalves := device{"", 3e9, 1, 10, 9}, device{"", 3e9, 1, 10, 6}
	smallOnGPU, largeOnGPU := device{"h100", 1e9, 1, 1, 1}, device{"h100", 6e9, 1, 1, 1}
	for _, c := range []struct {
		device device
		sets   []string
		want   string
	}{
		{level, nil, "float32 by rules, bm25, top 2"},
		{quickInHalves, nil, "bfloat16 by rules, bm25, top 2"},
		{quickInHalves, []string{"engine.precision=float32", "episode.top=5"}, "float32 by rules, bm25, top 5"},
		{level, []string{"chat.model=writer", "retriever.encoder=e5"}, "float32 by a model, hybrid, top 2"},
		{smallOnGPU, nil, "bfloat16 by rules, bm25, top 3"},
		{largeOnGPU, nil, "bfloat16 by a model, bm25, top 3"},
		{largeOnGPU, []string{"synth.documents.by_rules=true"}, "bfloat16 by rules, bm25, top 3"},
	} {
		f := chooseOn(t, c.device, Job{}, c.sets...)
		writer := map[bool]string{true: "rules", false: "a model"}[f.agent.Synth.Documents.ByRules]
		got := fmt.Sprintf("%s by %s, %s, top %d", f.agent.Engine.Precision, writer, f.agent.Retriever.Mode, f.agent.Episode.Top)
		if got != c.want || f.warm.Episode != f.agent.Episode || f.warm.Engine != f.agent.Engine {
			t.Errorf("%v with %q gave %s, and a warm start with %+v", c.device, c.sets, got, f.warm.Episode)
		}
	}
}

func TestTheVerdictIsPlain(t *testing.T) {
	// rightUpTo answers the first so many of 100 questions.
	rightUpTo := func(count int) (rows []eval.Row) {
		for i := range 100 {
			row := eval.Row{Number: i, ID: fmt.Sprint(i)}
			if i < count {
				row.F1 = 1
			}
			rows = append(rows, row)
		}
		return rows
	}
	for right, starts := range map[[5]int][]string{
		{0, 20, 40, 60, 5}:   {"Training helped", "Reinforcement learning added to", "The answers come from searching"},
		{0, 59, 59, 60, 59}:  {"Training did not help, as far", "Reinforcement learning added nothing", "The answers may be guesses"},
		{50, 10, 60, 30, 50}: {"Training did not help: the agent is worse", "Reinforcement learning made", "Searching does harm"},
	} {
		var results [][]eval.Row
		for _, count := range right {
			results = append(results, rightUpTo(count))
		}
		set, err := scoreSet("", results)
		check(t, err)
		for i, sentence := range set.verdict() {
			if !strings.HasPrefix(sentence, starts[i]) {
				t.Errorf("%v gave %q", right, sentence)
			}
		}
	}
}

func TestAFewQuestionsGiveNoVerdict(t *testing.T) {
	certain := Gain{1, [2]float64{1, 1}}
	verdict := ScoredSet{N: 19, OverUntrained: certain, OverWarmStart: certain, OverEmpty: certain}.verdict()
	if len(verdict) != 1 || !strings.Contains(verdict[0], "too few") {
		t.Errorf("got %q", verdict)
	}
}

func TestFullTuningGetsLowerRates(t *testing.T) {
	adapter, full := chooseOn(t, device{"", 1, 1, 1, 1}, Job{}), chooseOn(t, device{"", 1, 1, 1, 1}, Job{}, "lora.rank=0")
	if full.warm.Optimizer.LearningRate > adapter.warm.Optimizer.LearningRate/5 ||
		full.agent.Optimizer.LearningRate > adapter.agent.Optimizer.LearningRate/5 {
		t.Errorf("the rates are %v and %v", full.warm.Optimizer.LearningRate, full.agent.Optimizer.LearningRate)
	}
}

func TestStepsThatWereEditedAreKept(t *testing.T) {
	f := chooseOn(t, device{"", 1, 1, 1, 1}, Job{})
	f.agent.Steps++
	if got := f.agentSteps(10); got != f.agent.Steps {
		t.Errorf("got %d steps", got)
	}
}

func TestAPrintedCommandGivesAShellTheSameArguments(t *testing.T) {
	args := []string{"ask", "my notes/", "What's $HOME `id` *?", "", "a\nb", "~", "x=1,y"}
	printed, err := exec.CommandContext(t.Context(), "sh", "-c", `forage() { printf '%s|' "$@"; }; `+commandLine(args...)).Output()
	check(t, err)
	if string(printed) != strings.Join(args, "|")+"|" {
		t.Errorf("the shell got %q", printed)
	}
}

func TestANewerFolderIsRefused(t *testing.T) {
	f := chooseOn(t, device{"", 1, 1, 1, 1}, Job{})
	check(t, os.WriteFile(f.path(recordFile), []byte(`{"version": 2}`), 0o644))
	if err := f.readRecord(); err == nil || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("got %v", err)
	}
}

// testdata/version-1 is never made again.
func TestAFolderOfVersion1GoesOn(t *testing.T) {
	dir := t.TempDir()
	check(t, os.CopyFS(dir+"/out", os.DirFS("testdata/version-1")))
	t.Chdir(dir)
	check(t, os.Mkdir("out/"+warmRun, 0o755))
	check(t, os.Mkdir("notes", 0o755))
	check(t, os.WriteFile("questions.csv", []byte("question,answer\nb?,1\nc?,2\nd?,3\ne?,4\nf?,5\n"), 0o644))
	m, err := local.New(local.Options{Device: "cpu"})
	check(t, err)
	settings, err := recipe.ParseArgs([]string{"model=HuggingFaceTB/SmolLM2-135M-Instruct", "data=questions.csv"})
	check(t, err)
	f, err := Job{Machine: m, Documents: []string{"notes/"}, Dir: "out", Settings: settings, Log: io.Discard}.open(t.Context())
	check(t, err)
	defer f.close()
	if !f.isDone(agentRun) || f.warmSteps(14) != 30 || f.agent.Episode.Top != 2 || f.record.Pace.Questions != 30 {
		t.Errorf("it read %+v", f.record)
	}
}
