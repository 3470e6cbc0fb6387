package synth_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/synth"
)

var (
	emma    = search.Document{ID: "1", Title: "Emma (novel)", Text: "Jane Austen wrote this comedy of manners."}
	austen  = search.Document{ID: "2", Title: "Jane Austen", Text: "Jane Austen came from Steventon."}
	ivanhoe = search.Document{ID: "3", Title: "Ivanhoe (novel)", Text: "A romance of 1819."}
	quiz    = search.Document{ID: "4", Title: "Quiz", Text: "Which older book? Which older book?"}
)

func asking(text, answer string, gold ...search.Document) []*rollout.Task {
	return []*rollout.Task{{Question: dataset.Question{Text: text, Answers: []string{answer}, Gold: gold}}}
}

func TestADemonstrationThatAsksTheQuestionFirstSearchesOnlyForWhatItHasSeen(t *testing.T) {
	index := indexOf(t, []search.Document{emma, austen, ivanhoe, quiz})
	p := synth.Pipeline{Settings: synth.Settings{QuestionFirst: true}, Protocol: rollout.Protocol{Turns: 3, Top: 1}}
	for _, c := range []struct {
		question string
		gold     []search.Document
		later    []string
		reason   synth.Reason
	}{
		{"Who wrote a comedy?", []search.Document{emma}, nil, ""},
		{"Where was Emma's author born?", []search.Document{austen, emma}, []string{"Jane Austen"}, ""},
		{"Which older book, Emma or Ivanhoe?", []search.Document{emma, ivanhoe}, []string{"Emma", "Ivanhoe"}, ""},
		{"What followed Emma?", []search.Document{emma, ivanhoe}, nil, synth.EvidenceNotFound},
		{"Which older book is Emma?", []search.Document{emma}, nil, synth.EvidenceNotFound},
		{"Which older book, Emma or Ivanhoe?", []search.Document{emma, ivanhoe, austen}, nil, synth.TooManyHops},
	} {
		y, err := p.Demonstrations(t.Context(), asking(c.question, "x", c.gold...), index, false)
		check(t, err)
		if c.reason != "" {
			if len(y.Dropped) != 1 || y.Dropped[0].Reason != c.reason || y.Kept != nil {
				t.Errorf("%s gave %+v, want it dropped as %s", c.question, y, c.reason)
			}
			continue
		}
		var queries []string
		for _, d := range y.Kept {
			for _, move := range d.Turns[:len(d.Turns)-1] {
				_, query, _ := strings.Cut(strings.TrimSuffix(move.Action, "</search>"), "<search>")
				queries = append(queries, query)
			}
		}
		if want := append([]string{c.question}, c.later...); !slices.Equal(queries, want) {
			t.Errorf("searched for %q, want %q", queries, want)
		}
	}
}

func TestAReaderIsTunedOnThePromptThatItWillBeGiven(t *testing.T) {
	env := scripted.Env(nil, indexOf(t, []search.Document{emma, austen, ivanhoe}))
	env.Prompt, env.Turns, env.Top = "{passages}{question}", 0, 1
	tasks := slices.Concat(asking("Who wrote Emma?", "Jane Austen"), asking("Where was Emma's author born?", "Steventon"),
		asking("Is Emma a comedy?", "yes"), asking("Is Emma or Waverley a comedy?", "Waverley"))
	y, err := synth.Pipeline{Protocol: env.Protocol}.Demonstrations(t.Context(), tasks, env.Searcher, false)
	check(t, err)
	if len(y.Kept) != 3 || y.Dropped[0].Item != "Steventon" {
		t.Fatalf("only the question whose answer is not shown should be dropped: %+v", y)
	}
	played, err := env.Root(t.Context(), tasks[0], 0)
	check(t, err)

	path := filepath.Join(t.TempDir(), "demos.jsonl")
	check(t, records.Write(path, y.Kept))
	env.Searcher = nil // as in sft
	attempts, err := env.ReadDemonstrations(t.Context(), path)
	check(t, err)
	if got, want := scripted.Text(attempts[0].Last.Tokens()), scripted.Text(played.Tokens())+"<answer>Jane Austen</answer>"; got != want {
		t.Errorf("it imitates %q, want %q", got, want)
	}
}
