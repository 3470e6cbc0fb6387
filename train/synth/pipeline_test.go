package synth_test

import (
	"context"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/simulator"
	"github.com/forage/forage/train/synth"
)

var library = scripted.Shelf{{ID: "1", Title: "Ada", Text: "Born in Bath."}, {ID: "2", Title: "Bath", Text: "On the Avon."}}

func pipelineWith(cache string, writer scripted.Chat) synth.Pipeline {
	s := chat.Defaults()
	s.Corrections, s.Cache = 0, cache
	p := synth.Pipeline{Settings: synth.Defaults(), Protocol: scripted.Env(nil, nil).Protocol, Writer: chat.New(writer, "w", s), Label: "w"}
	p.Queries = synth.QuerySettings{Count: 3, QuestionPrompt: "whole {step}", Prompt: "{count} for {question}"}
	p.Questions.Prompt, p.Questions.ReaderPrompt = "write {question}", "read {question} in {passages}"
	return p
}

func twoHops(id, subject string) *rollout.Task {
	return &rollout.Task{Question: dataset.Question{
		ID: id, Text: id, Answers: []string{"Avon", "River Avon"}, Gold: library,
		Hops: []dataset.Hop{
			{Question: subject + " >> birthplace", Answer: "Bath", Gold: &library[0]},
			{Question: "#1 >> river", Answer: "Avon", Gold: &library[1]},
		},
	}}
}

func expectYield[T any](t *testing.T, y synth.Yield[T], err error, stages, dropped string) {
	t.Helper()
	var got []string
	for _, drop := range y.Dropped {
		got = append(got, fmt.Sprint(drop.ID, " ", drop.Reason))
	}
	if err != nil || fmt.Sprint(y.Stages) != stages || strings.Join(got, ", ") != dropped {
		t.Fatalf("got %v, with stages %v and drops %s", err, y.Stages, strings.Join(got, ", "))
	}
}

// readBack writes rows as the command does, and reads them as train does.
func readBack(t *testing.T, rows []synth.Labelled) *dataset.File {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out.jsonl")
	check(t, records.Write(path, rows))
	file, err := dataset.Read(path)
	check(t, err)
	return file
}

func TestSearchKeys(t *testing.T) {
	p := pipelineWith("", func(message string) string {
		if step, found := strings.CutPrefix(message, "whole "); found {
			return map[string]string{
				"Ada >> birthplace":  "Question: Ada?",
				"Bath >> river":      "Sure!\n**Question:** Bath?",
				"Eve >> birthplace":  "Question: Eve?",
				"Mute >> birthplace": scripted.Fail,
			}[step]
		}
		return map[string]string{
			"3 for Ada?":  "Here you are:\n1. Ada born\n2. ada, born\n3. \"who is Ada\"\n4. nobody\n5. Ada again",
			"3 for Bath?": "- Bath river", "3 for Eve?": "- Eve",
		}[message]
	})
	noGold := twoHops("d", "Ada")
	noGold.Hops[1].Gold = nil
	tasks := []*rollout.Task{
		twoHops("a", "Ada"), twoHops("b", "Eve"), scripted.Task("c", "x"), noGold, twoHops("e", "Mute"), twoHops("f", "Blank"),
	}
	// Two of four find Ada, which is half.
	y, err := p.SearchKeys(t.Context(), tasks, []search.Searcher{library, library, library[1:], library[1:]})
	expectYield(t, y, err, "[{questions 6} {hops 5} {sub_questions 3} {queries 7} {valid_queries 3} {kept 1}]",
		"a query_repeated, a query_misses_gold, a query_beyond_count, b query_misses_gold, b hop_without_valid_query, "+
			"0 no_decomposition, d no_gold_documents, e no_reply, f unreadable_reply")
	file := readBack(t, y.Kept)
	q := file.Questions[0]
	got := fmt.Sprint(q.SearchKeys(), q.Answers, len(q.Gold), q.Hops[1].Gold.Title)
	if file.Format != "stepsearch" || got != "[[Ada born who is Ada] [Bath river]] [Avon River Avon] 2Bath" ||
		!y.Kept[0].ModelLabelled || fmt.Sprint(y.Kept[0].SubQuestions) != "[Ada? Bath?]" {
		t.Errorf("kept %+v", y.Kept[0])
	}

	p.Writer, p.Label = nil, ""
	y, err = p.SearchKeys(t.Context(), tasks[:1], []search.Searcher{library})
	if err != nil || y.Kept[0].ModelLabelled || !reflect.DeepEqual(y.Kept[0].Keys, [][]string{{"Ada birthplace"}, {"Bath river"}}) {
		t.Errorf("with no writer: %+v, %v", y, err)
	}
	y, _ = p.SearchKeys(t.Context(), tasks[:1], []search.Searcher{library, library[1:], library[1:]})
	if len(y.Kept) > 0 {
		t.Error("one searcher of three was enough")
	}
}

func TestAnchorsHaveTheLowestMeanLessVariance(t *testing.T) {
	// F1s of 1 and 0 score 0.25, a steady 0.4 scores 0.4, and a steady 0 scores 0.
	var erratic atomic.Int32
	sampler := &scripted.Sampler{Script: func(c scripted.Cue) string {
		answer := map[string]string{"Q: easy": "Avon", "Q: steady": "Avon x y z"}[c.Context]
		if c.Context == "Q: erratic" && erratic.Add(1)%2 == 0 {
			answer = "Avon"
		}
		return "<answer>" + answer + "</answer>"
	}}
	tasks := []*rollout.Task{
		twoHops("easy", ""), twoHops("steady", ""), twoHops("erratic", ""),
		twoHops("never 2", ""), twoHops("never 1", ""), scripted.Task("bare", "x"),
	}
	p, policy := pipelineWith("", nil), synth.Policy{Env: scripted.Env(sampler, library), Cache: t.TempDir()}
	for range 2 { // the second time from the cache
		y, err := p.Anchors(t.Context(), tasks, policy)
		expectYield(t, y, err, "[{questions 6} {with_gold_documents 5} {anchors 3}]",
			"0 no_gold_documents, steady not_an_anchor, easy not_an_anchor")
		if got := y.Kept[0].ID[:5] + y.Kept[1].ID[:5] + y.Kept[2].ID; got != "nevernevererratic" || len(sampler.Requests) != 5*8 {
			t.Errorf("the anchors are %s, after %d episodes", got, len(sampler.Requests))
		}
	}
}

func TestAPolicysCacheKeepsItsNamesAndTellsPromptsApart(t *testing.T) {
	sampler, task := scripted.Says("<answer>Avon</answer>"), twoHops("easy", "")
	p, policy := pipelineWith("", nil), synth.Policy{Env: scripted.Env(sampler, library), Cache: t.TempDir()}
	entriesAfterPlaying := func() []string {
		if _, err := p.Anchors(t.Context(), []*rollout.Task{task}, policy); err != nil {
			t.Fatal(err)
		}
		entries, _ := filepath.Glob(filepath.Join(policy.Cache, "*", "*.json"))
		return entries
	}
	const released = "595a189324ba1e2d" // how the entry's name starts in a release that had no prompts from the data
	if entries := entriesAfterPlaying(); !strings.HasPrefix(filepath.Base(entries[0]), released) {
		t.Errorf("the entry is %s", entries[0])
	}
	policy.Env.PromptFromData = true
	for i, prompt := range []string{"Say.", "Tell."} {
		task.Prompt = []dataset.Message{{Role: "user", Content: prompt}}
		if entries := entriesAfterPlaying(); len(entries) != i+2 {
			t.Errorf("there are %d entries after the prompt %q", len(entries), prompt)
		}
	}
}

func TestTiesBetweenAnchorsGoByTheSeed(t *testing.T) {
	var tasks []*rollout.Task
	for i := range 200 {
		tasks = append(tasks, twoHops(fmt.Sprint(2+i/100, "hop ", i), ""))
	}
	p, policy := pipelineWith("", nil), synth.Policy{Env: scripted.Env(scripted.Says("<answer></answer>"), library)}
	p.Questions.Samples = 1
	var firsts []string
	for _, p.Seed = range []lm.Seed{1, 2, 1} {
		y, err := p.Anchors(t.Context(), tasks, policy)
		if err != nil || len(y.Kept) != 100 {
			t.Fatal(len(y.Kept), err)
		}
		firsts = append(firsts, y.Kept[0].ID)
		short := slices.DeleteFunc(y.Kept, func(task *rollout.Task) bool { return task.ID[0] != '2' })
		if len(short) < 35 || len(short) > 65 {
			t.Errorf("%d anchors have two hops", len(short))
		}
	}
	if firsts[0] == firsts[1] || firsts[0] != firsts[2] {
		t.Errorf("the first anchors are %q", firsts)
	}
}

func TestNewQuestionsPassEveryCheckAndResume(t *testing.T) {
	var calls atomic.Int32
	writer := scripted.Chat(func(message string) string {
		calls.Add(1)
		switch anchor, isWriting := strings.CutPrefix(message, "write "); {
		case anchor == "copy cat":
			return "Question: The copy, cat?\nAnswer: x"
		case anchor == "half":
			return "Question: and no answer"
		case isWriting:
			question := map[string]string{"good": "river of Bath", "wrong": "colour", "lost": "river there"}[anchor]
			return "<think>\nAnswer: no\n</think>\nQuestion: " + question + "\nAnswer: the Avon"
		case strings.HasPrefix(message, "read river") && strings.Contains(message, "On the Avon."):
			return "Answer: Avon"
		}
		return "Answer: unknown"
	})
	var anchors []*rollout.Task
	for _, id := range []string{"good", "copy cat", "half", "wrong", "lost"} {
		anchors = append(anchors, twoHops(id, ""))
	}
	cache := t.TempDir()
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	killed := pipelineWith(cache, writer)
	killed.Progress = kill
	_, _ = killed.NewQuestions(ctx, anchors, library)

	p := pipelineWith(cache, writer)
	y, err := p.NewQuestions(t.Context(), anchors, library)
	expectYield(t, y, err, "[{written 4} {dissimilar 3} {answered_from_gold 2} {answered_from_search 1}]",
		"copy cat too_similar, half unreadable_reply, wrong fails_oracle_check, lost fails_retrieval_check")
	q := readBack(t, y.Kept).Questions[0]
	if q.Text != "river of Bath" || fmt.Sprint(q.Answers) != "[the Avon]" || len(q.Gold) != 2 ||
		y.Kept[0].Anchor != "good" || y.Kept[0].LabelledBy != "w" {
		t.Errorf("kept %+v", y.Kept[0])
	}

	p.Questions.MinOracleF1, p.Questions.MinRetrievalF1 = 0, 0
	y, _ = p.NewQuestions(t.Context(), anchors, library)
	if len(y.Kept) != 3 || calls.Load() != 5+3+2 {
		t.Errorf("%d are kept with no checks, and three runs made %d calls", len(y.Kept), calls.Load())
	}
}

func TestSearchesAreLabelledAndWordedAsTheSimulatorIsAsked(t *testing.T) {
	p := pipelineWith("", func(prompt string) string {
		if strings.HasSuffix(prompt, `"Ada odd"`) {
			return "1"
		}
		if strings.Contains(prompt, "Avon") {
			return "<score>1</score>"
		}
		return "<score>0</score>"
	})
	sampler := scripted.Says("<search>Bath Ada</search>", "<search>Bath Ada</search>", "<search>Ada odd</search>", "<search>Cork</search>")
	env := scripted.Env(sampler, library)
	env.Top = 1
	s := simulator.Settings{TunedPrompt: "{count} {quality}: {query}, {answer}"}
	label := func() (synth.Yield[synth.Search], error) {
		return p.Searches(t.Context(), []*rollout.Task{twoHops("a", "")}, synth.Policy{Env: env}, judge.New(p.Writer, judge.Defaults()), s)
	}
	y, err := label()
	expectYield(t, y, err, "[{questions 1} {searches 3} {useful 1} {noisy 0}]", "a unreadable_reply, a no_results")
	p.Simulator.SecondPage = 1
	second, err := label()
	const want = "[{user 1 useful: Bath Ada, Avon} {assistant Doc 1: Bath. On the Avon.}] " +
		"[{user 1 noisy: Bath Ada, Avon} {assistant Doc 1: Ada. Born in Bath.}]"
	if got := fmt.Sprint(y.Kept[0].Messages, second.Kept[0].Messages); err != nil || got != want {
		t.Error(got, err)
	}
}

func TestDemonstrationsOfBothRolesShowWhatTheToolsWould(t *testing.T) {
	p, env := pipelineWith("", nil), scripted.Env(nil, library)
	env.Tools, env.PageTitle, env.SnippetBytes, env.ProposerPrompt = "search,open", "{title} {page}/{pages}", 5, "Ask: {document}"
	p.Protocol = env.Protocol
	y, err := p.Demonstrations(t.Context(), []*rollout.Task{twoHops("a", "Ada")}, library, true)
	check(t, err)
	path := filepath.Join(t.TempDir(), "demos.jsonl")
	check(t, records.Write(path, y.Kept))
	replayed, err := env.ReadDemonstrations(t.Context(), path)
	check(t, err)
	var actions []string
	for _, move := range y.Kept[1].Turns {
		actions = append(actions, move.Action)
	}
	env.Sampler = scripted.Says(actions...)
	proposing, task, _ := env.Proposing(library[0])
	played, err := proposing.Play(t.Context(), task, 1, 1)
	got := scripted.Text(replayed[1].Last.Tokens())
	if err != nil || got != scripted.Text(played[0].Last.Tokens()) ||
		played[0].Last.Field("chain") != "Ada; Bath; Avon" || replayed[0].Calls(rollout.Open) != 2 {
		t.Errorf("replayed %q, and played %q: %v", got, scripted.Text(played[0].Last.Tokens()), err)
	}
}
