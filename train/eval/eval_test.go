package eval_test

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/simulator"
)

func TestEveryQuestionIsScoredOnce(t *testing.T) {
	// A quarter are right, a quarter have half their words right, a quarter are wrong and ill formed,
	// and a quarter fill the context, which training would leave out.
	replies := []string{
		"<think></think><answer>new york</answer>",
		"<think></think><answer>new delhi</answer>",
		"<answer>rome</answer>",
		strings.Repeat("x", 99),
	}
	var tasks []*rollout.Task
	for i := range 404 {
		tasks = append(tasks, scripted.Task(fmt.Sprint(i%4, " of ", i), "New York"))
	}
	sampler := &scripted.Sampler{Script: func(c scripted.Cue) string { return replies[c.Context[0]-'0'] }}
	env := scripted.Env(sampler, nil)
	env.Prompt, env.Context, env.OnFullContext = "{question}", 50, rollout.LeaveOut

	var played atomic.Int32
	r, err := eval.Job{Settings: eval.Settings{Samples: 1}, Mode: eval.Agent, Done: func() { played.Add(1) }}.Run(t.Context(), env, tasks)
	if err != nil {
		t.Fatal(err)
	}
	inOrder := slices.EqualFunc(r.Attempts, tasks, func(a rollout.Attempt, task *rollout.Task) bool { return a.Task == task })
	if r.N != 404 || played.Load() != 404 || len(sampler.Requests) != 404 || !inOrder {
		t.Errorf("n is %d, with %d reported and %d sampled; in order: %v", r.N, played.Load(), len(sampler.Requests), inOrder)
	}
	if r.EM != 0.25 || r.F1 != 0.375 || r.FormatRate != 0.5 {
		t.Errorf("EM %v, F1 %v, format rate %v; want 0.25, 0.375 and 0.5", r.EM, r.F1, r.FormatRate)
	}
	// By the normal approximation, the means ± 1.96 √(variance / 404), for variances of 3/16 and 11/64.
	got, want := append(r.EMInterval[:], r.F1Interval[:]...), []float64{0.2078, 0.2922, 0.3346, 0.4154}
	if !slices.EqualFunc(got, want, func(a, b float64) bool { return math.Abs(a-b) < 0.004 }) {
		t.Errorf("intervals %v, want about %v", got, want)
	}
}

func TestModes(t *testing.T) {
	settings := eval.Settings{RAGPrompt: "Read {passages}. {question}", ClosedPrompt: "Recall. {question}"}
	for _, c := range []struct {
		mode         eval.Mode
		prompt       string
		queries      []string
		em, searches float64
	}{
		{eval.Agent, "Q: Where?", []string{"capital"}, 1, 1},
		{eval.RAG, "Read 1A Paris. Where?", []string{"Where?"}, 0, 0},
		{eval.Closed, "Recall. Where?", nil, 0, 0},
	} {
		sampler, searcher := scripted.Says("<search>capital</search>", "<answer>Paris</answer>"), scripted.Finds("Paris")
		env, err := settings.Env(*scripted.Env(sampler, searcher), c.mode)
		if err != nil {
			t.Fatal(err)
		}
		r, err := sampling(1).Run(t.Context(), env, []*rollout.Task{scripted.Task("Where?", "Paris")})
		if err != nil || r.EM != c.em || r.Searches != c.searches || !slices.Equal(searcher.Queries, c.queries) {
			t.Fatalf("%s: EM %v after %v searches, for %q; error %v", c.mode, r.EM, r.Searches, searcher.Queries, err)
		}
		if first := sampler.Requests[0]; scripted.Text(first.Context) != c.prompt || first.Temperature != 0 {
			t.Errorf("%s: asked %q at temperature %v, want %q at 0", c.mode, scripted.Text(first.Context), first.Temperature, c.prompt)
		}
	}
	if _, err := settings.Env(rollout.Env{}, "open"); err == nil || !strings.Contains(err.Error(), "use agent, rag,") {
		t.Errorf("an unknown mode gave %v", err)
	}
}

func TestAFailureGivesNoScore(t *testing.T) {
	broken := errors.New("broken")
	env := scripted.Env(scripted.Says("<search>q</search>"), &scripted.Searcher{Err: broken})
	if _, err := sampling(1).Run(t.Context(), env, []*rollout.Task{scripted.Task("Where?")}); !errors.Is(err, broken) {
		t.Errorf("a failed search gave %v", err)
	}
	if _, err := sampling(1).Run(t.Context(), env, nil); err == nil {
		t.Error("no questions gave a score")
	}
}

func TestPassAtKRecallAndHops(t *testing.T) {
	searcher := scripted.Finds("one")
	found, missed := searcher.Hits[0].Document, search.Document{ID: "other", Text: "other"}
	tasks := []*rollout.Task{scripted.Task("half", "yes"), scripted.Task("never", "no"), scripted.Task("bare", "no")}
	tasks[0].Gold, tasks[1].Gold = []search.Document{found}, []search.Document{found, missed}
	var calls atomic.Int32
	env := scripted.Env(&scripted.Sampler{Script: func(c scripted.Cue) string {
		switch {
		case c.Turn == 0:
			return "<search>q</search>"
		case strings.HasPrefix(c.Context, "Q: half") && calls.Add(1) <= 2:
			return "<answer>yes</answer>"
		}
		return "<answer>?</answer>"
	}}, searcher)
	r, err := sampling(5).Run(t.Context(), env, tasks)
	if err != nil {
		t.Fatal(err)
	}
	// Two of the first question's five are right: 1 − C(3, k) / C(5, k) is 0.4, 0.7, 1 and 1.
	passAt := []float64{r.PassAt[1], r.PassAt[2], r.PassAt[4], r.PassAt[5]}
	got := fmt.Sprintf("%.4f %.4f %.2f %d %d", passAt, r.EM, *r.Recall, r.WithGold, len(r.Attempts))
	if want := "[0.1333 0.2333 0.3333 0.3333] 0.1333 0.75 2 15"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	one, two := r.ByHops[1], r.ByHops[2]
	if len(r.ByHops) != 2 || one.N != 1 || one.EM != 0.4 || *one.Recall != 1 || two.EM != 0 || *two.Recall != 0.5 {
		t.Errorf("by hops: %+v", r.ByHops)
	}
}

func TestAnAnswerWithNoVerdictIsNotCountedWrong(t *testing.T) {
	env := scripted.Env(&scripted.Sampler{Script: func(c scripted.Cue) string { return "<answer>" + c.Context[3:] + "</answer>" }}, nil)
	tasks := []*rollout.Task{scripted.Task("NYC", "x"), scripted.Task("York", "x"), scripted.Task("odd", "x"), scripted.Task("", "x")}
	r, err := sampling(1).Run(t.Context(), env, tasks)
	if err != nil {
		t.Fatal(err)
	}
	s := judge.Defaults()
	s.AnswerPrompt = "{text}"
	grader := scripted.Chat(func(text string) string {
		return map[string]string{`"NYC"`: "<score>1</score>", `"York"`: "<score>0</score>"}[text]
	})
	err = r.Grade(t.Context(), judge.New(chat.New(grader, "", chat.Defaults()), s))
	if err != nil || r.Grades.N != 3 || r.Grades.Accuracy != 1.0/3 || r.Grades.NoVerdict != 1 {
		t.Errorf("got %+v, %v", r.Grades, err)
	}
}

func TestASimulatorIsRefused(t *testing.T) {
	env := scripted.Env(nil, simulator.Searcher{})
	if _, err := sampling(1).Run(t.Context(), env, []*rollout.Task{scripted.Task("q", "x")}); !errors.Is(err, eval.ErrSimulated) {
		t.Errorf("got %v", err)
	}
}

func sampling(n int) eval.Job {
	return eval.Job{Settings: eval.Settings{Samples: n}, Mode: eval.Agent, Seed: 1}
}
