package eval_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var shelf = scripted.Shelf{
	{ID: "1", Title: "Ada", Text: "born in Bath"},
	{ID: "2", Title: "Bath", Text: "on the Avon"},
	{ID: "3", Title: "Cork", Text: "a city"},
}

func TestWhatTheModelWritesIsSearched(t *testing.T) {
	settings := eval.Settings{
		Samples:         1,
		RAGPrompt:       "Read {passages}|{question}",
		ChainPrompt:     "Chain {passages}|{question}",
		DecomposePrompt: "Split {question}",
	}
	for mode, want := range map[eval.Mode]float64{eval.RAG: 0, eval.Chain: 1, eval.Decompose: 1} {
		sampler := &scripted.Sampler{Script: func(c scripted.Cue) string {
			switch has := func(text string) bool { return strings.Contains(c.Context, text) }; {
			case has("Split"):
				return "1. Ada born where\n\n- river of Bath"
			case has("Chain") && has("\nSo Bath is her town."):
				return "So the answer is not Cork today."
			case has("Chain") && has("born in Bath"):
				return "So Bath is her town. Cork is not."
			case has("Read 1Ada born in Bath\n2Bath on the Avon|Ada river"):
				return "<answer>the Avon river</answer>"
			}
			return "<answer>none</answer>"
		}}
		job := eval.Job{Settings: settings, Mode: mode}
		r, err := job.Run(t.Context(), scripted.Env(sampler, shelf), []*rollout.Task{scripted.Task("Ada river", "Avon")})
		check(t, err)
		if r.Substring != want || r.EM != 0 {
			t.Errorf("%s: substring match %v, from %q", mode, r.Substring, scripted.Text(r.Attempts[0].Last.Tokens()))
		}
	}
}

func TestAnEvaluationGoesOnWhereItStopped(t *testing.T) {
	var tasks []*rollout.Task
	for i := range 9 {
		tasks = append(tasks, scripted.Task(fmt.Sprint("same ", i/2), "1"))
		tasks[i].Gold = []search.Document{{ID: "other", Title: "Ada", Text: "Born in Bath."}, shelf[1]}
	}
	path := filepath.Join(t.TempDir(), "results.jsonl")
	evaluate := func(setup eval.Setup) (r eval.Result, requests int, err error) {
		log, err := eval.OpenLog(path)
		check(t, err)
		defer log.Close()
		sheet, err := log.Sheet("dev", eval.Agent, setup)
		if err != nil {
			return r, 0, err
		}
		sampler := &scripted.Sampler{Script: func(c scripted.Cue) string {
			if !strings.Contains(c.Context, "<information>") {
				return "<think></think><search>Ada</search>"
			}
			return fmt.Sprintf("<think></think><answer>%d</answer>", c.Seed%2)
		}}
		job := eval.Job{Settings: eval.Settings{Samples: 2}, Mode: eval.Agent, Sheet: sheet}
		r, err = job.Run(t.Context(), scripted.Env(sampler, shelf), tasks)
		r.Attempts = nil
		return r, len(sampler.Requests), err
	}
	whole, _, err := evaluate(eval.Setup{})
	check(t, err)
	text, err := os.ReadFile(path)
	check(t, err)
	lines := strings.SplitAfter(string(text), "\n")
	check(t, os.WriteFile(path, []byte(strings.Join(lines[:5], "")+lines[5][:40]), 0o600))

	resumed, requests, err := evaluate(eval.Setup{})
	check(t, err)
	rows, err := eval.ReadRows(path)
	if err != nil || len(rows) != 9 || requests != 4*2*2 || !reflect.DeepEqual(resumed, whole) || *whole.Recall != 0.5 {
		t.Errorf("%d rows and %v, after %d requests; got %+v, want %+v", len(rows), err, requests, resumed, whole)
	}
	for want, setup := range map[string]eval.Setup{
		"another model":          {ModelHash: "x"},
		"earlier version of dev": {DataHash: "x"},
		"other settings":         {SettingsHash: "x"},
		"another corpus":         {CorpusHash: "x"},
	} {
		if _, _, err := evaluate(setup); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	tasks[0].Answers = []string{"0"} // as another columns.answer gives
	if _, _, err := evaluate(eval.Setup{}); !strings.Contains(fmt.Sprint(err), "results for other answers") {
		t.Errorf("with another answer, got %v", err)
	}
}

func TestDifferencesArePaired(t *testing.T) {
	var before, after []eval.Row
	for i := range 400 {
		row := eval.Row{File: "dev", Mode: eval.Agent, Number: i, Question: fmt.Sprint(i), EM: float64(i % 2)}
		before = append(before, row)
		row.File, row.Number, row.Setup.Metric = "moved", -i, "other"
		if i%10 == 0 {
			row.EM = 1
		}
		after = append(after, row)
	}
	got, err := eval.Compare(eval.System{Rows: before}, eval.System{Rows: append(after, eval.Row{Question: "extra"})})
	check(t, err)
	// 0.1 ± 1.96 √(0.1 × 0.9 / 400). Unpaired, it would be ± 0.069.
	d := got[0]
	intervalError := math.Abs(d.Interval[0]-0.0706) + math.Abs(d.Interval[1]-0.1294)
	if len(got) != 3 || d.N != 400 || d.From != 0.5 || d.Difference != 0.1 || intervalError > 0.006 || len(d.Warnings) != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestRandomPassagesIgnoreTheQuerysWords(t *testing.T) {
	firsts := map[string]int{}
	for i := range 300 {
		hits, err := eval.Random{Library: shelf}.Search(t.Context(), fmt.Sprint("Ada ", i), 5)
		check(t, err)
		if len(hits) != 3 || hits[0] == hits[1] {
			t.Fatalf("got %v", hits)
		}
		firsts[hits[0].ID]++
	}
	if min(firsts["1"], firsts["2"], firsts["3"]) < 70 {
		t.Errorf("got %v", firsts)
	}
}

func TestSavedEpisodesAreScoredAgain(t *testing.T) {
	var episodes []rollout.Episode
	for i, answer := range []string{"Bath", "in Bath", "York", "Bath"} {
		env := scripted.Env(scripted.Says("<answer>"+answer+"</answer>"), nil)
		group, err := env.Play(t.Context(), scripted.Task("Where?", "Bath"), 1, 1)
		check(t, err)
		group[0].Reward = []rollout.Part{{Name: "old", Value: 7}}
		episodes = append(episodes, rollout.Episode{Group: i / 3, Record: reward.Record(group[0])})
	}
	var r eval.Rescoring
	noTask := func(rollout.Record) *rollout.Task { return nil }
	check(t, r.Add(t.Context(), episodes, noTask, func(_ context.Context, group rollout.Group) error {
		group[0].Reward = append(group[0].Reward, rollout.Part{Name: "size", Value: float64(len(group) * len(group))})
		return nil
	}))
	m := r.Means()
	if fmt.Sprint(m["n"], m["em"], m["substring"], m["saved_reward"], m["reward"], m["reward/size"]) != "4 0.5 0.75 7 2.5 2.5" {
		t.Errorf("got %v", m)
	}
}

func TestEveryScoreGoesByTheRuleForAnswers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.jsonl")
	log, err := eval.OpenLog(path)
	check(t, err)
	defer log.Close()
	sheet, err := log.Sheet("dev", eval.Agent, eval.Setup{})
	check(t, err)
	job := eval.Job{Settings: eval.Settings{Samples: 1}, Mode: eval.Agent, Sheet: sheet, Match: reward.ByCharacters}
	env := scripted.Env(scripted.Says("<answer>白马寺。</answer>"), nil)
	r, err := job.Run(t.Context(), env, []*rollout.Task{scripted.Task("哪里?", "《白马寺》")})
	check(t, err)
	rows, err := eval.ReadRows(path)
	check(t, err)
	again := eval.Rescoring{Match: reward.ByCharacters}
	noTask := func(rollout.Record) *rollout.Task { return nil }
	check(t, again.Add(t.Context(), []rollout.Episode{{Record: rows[0].Episodes[0]}}, noTask, nil))
	m := again.Means()
	scores := []float64{r.EM, r.F1, r.Substring, r.PassAt[1], rows[0].EM, rows[0].F1, rows[0].Substring, m["em"], m["f1"], m["substring"]}
	if slices.Min(scores) != 1 {
		t.Errorf("got %v", scores)
	}
}

func TestPlainRepliesAreScoredOnlyIfAskedFor(t *testing.T) {
	for _, c := range []struct {
		actions []string
		isPlain bool
		want    float64
	}{
		{[]string{"<think>Cork?</think> Bath ", "Sorry."}, true, 1},
		{[]string{"Bath", "Sorry."}, false, 0},
		{[]string{"<search>Ada</search>", "Bath", "Sorry."}, true, 1},
		{[]string{"Bath", "<answer>Cork</answer>"}, true, 0},
	} {
		log, err := eval.OpenLog(filepath.Join(t.TempDir(), "results.jsonl"))
		check(t, err)
		sheet, err := log.Sheet("dev", eval.Agent, eval.Setup{})
		check(t, err)
		job := eval.Job{Settings: eval.Settings{Samples: 1, PlainReplies: c.isPlain}, Mode: eval.Agent, Sheet: sheet}
		r, err := job.Run(t.Context(), scripted.Env(scripted.Says(c.actions...), shelf), []*rollout.Task{scripted.Task("Ada", "Bath")})
		check(t, err)
		check(t, log.Close())
		stored, err := r.Attempts[0].Record().Attempt(nil)
		check(t, err)
		if r.EM != c.want || reward.Score(stored, reward.ExactMatch) != c.want || r.FormatRate != 0 {
			t.Errorf("%q: exact match %v, and format rate %v", c.actions, r.EM, r.FormatRate)
		}
	}
}
