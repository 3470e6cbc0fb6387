package synth_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/synth"
)

func TestDemonstrate(t *testing.T) {
	a, b := search.Document{ID: "A", Title: "A"}, search.Document{ID: "B", Title: "B"}
	third := search.Document{ID: "C", Title: "C", Text: "six"}
	sameWording, sameTitle := search.Document{ID: "7", Title: `"B"`, Text: "Two."}, search.Document{ID: "7", Title: "B", Text: "ten"}
	for _, c := range []struct {
		name     string
		question dataset.Question
		queries  []string
		reason   synth.Reason
	}{
		{"hops take earlier answers", dataset.Question{Hops: []dataset.Hop{
			{Question: "#9 Dream >> performer", Answer: "John $1", Gold: &a}, {Question: "Who married #1 ?", Gold: &b},
		}}, []string{"#9 Dream performer", "Who married John $1 ?"}, ""},
		{"titles stand in for hops", dataset.Question{Gold: []search.Document{b, a}}, []string{"B", "A"}, ""},
		{"the same wording under another id", dataset.Question{Gold: []search.Document{sameWording}}, []string{`"B"`}, ""},
		{"the same title over other words", dataset.Question{Gold: []search.Document{sameTitle}}, []string{"B"}, synth.EvidenceNotFound},
		{"gold below the top", dataset.Question{Gold: []search.Document{third}}, []string{"C"}, synth.EvidenceNotFound},
		{"no gold", dataset.Question{}, nil, synth.NoEvidence},
		{"a hop without gold", dataset.Question{Hops: []dataset.Hop{{Gold: &a}, {}}}, nil, synth.NoEvidence},
		{"three hops in two turns", dataset.Question{Gold: []search.Document{a, b, a}}, nil, synth.TooManyHops},
	} {
		searcher := scripted.Finds("one", "two", "six")
		c.question.Answers = []string{"Yoko"}
		_, reason, err := synth.Demonstrate(t.Context(), c.question, searcher, rollout.Protocol{Turns: 2, Top: 2})
		if err != nil || reason != c.reason || !slices.Equal(searcher.Queries, c.queries) {
			t.Errorf("%s: searched for %q, with reason %q and error %v; want %q and %q",
				c.name, searcher.Queries, reason, err, c.queries, c.reason)
		}
	}
	broken := &scripted.Searcher{Err: errors.New("broken")}
	_, reason, err := synth.Demonstrate(t.Context(), dataset.Question{Gold: []search.Document{a}}, broken, rollout.Protocol{Turns: 1})
	if !errors.Is(err, broken.Err) {
		t.Errorf("a failed search gave reason %q and error %v", reason, err)
	}
}

func TestDemonstrationsOfRealQuestions(t *testing.T) {
	for name, atLeast := range map[string]int{
		"musique/hipporag_musique_train_100.json":   50,
		"hotpotqa/hipporag_hotpotqa_train_100.json": 80,
	} {
		t.Run(name, func(t *testing.T) {
			file, err := dataset.Read(shareddata.Path(t, name))
			check(t, err)
			env := scripted.Env(nil, indexOf(t, file.Paragraphs))
			env.ObservationTokens, env.Context = 1e5, 1e6

			var kept []rollout.Demonstration
			var questions []dataset.Question
			for _, q := range file.Questions {
				d, reason, err := synth.Demonstrate(t.Context(), q, env.Searcher, env.Protocol)
				check(t, err)
				if reason == "" {
					kept = append(kept, d)
					questions = append(questions, q)
				}
			}
			path := filepath.Join(t.TempDir(), "demos.jsonl")
			check(t, records.Write(path, kept))
			attempts, err := env.ReadDemonstrations(t.Context(), path)
			check(t, err)
			if len(attempts) < atLeast {
				t.Errorf("kept %d of 100", len(attempts))
			}

			for i, a := range attempts {
				q, shown := questions[i], scripted.Text(a.Last.Tokens())
				answer, _ := a.Answer()
				unseen := slices.ContainsFunc(q.Gold, func(gold search.Document) bool {
					return !strings.Contains(shown, strings.TrimSpace(gold.Text)) && !showsItsAnswer(a, q, gold)
				})
				if a.Task.ID != q.ID || answer != q.Answers[0] || !reward.WellFormed(a) || unseen {
					t.Errorf("%s should be well formed, show its gold paragraphs and answer %q:\n%s", q.ID, q.Answers[0], shown)
				}
				for _, turn := range a.Turns()[:a.Searches()] {
					if hits, err := env.Searcher.Search(t.Context(), turn.Call.Argument, 3); err != nil || !slices.Equal(hits, turn.Hits) {
						t.Errorf("%s: the hits are not what %q finds (error %v)", q.ID, turn.Call.Argument, err)
					}
				}
			}
		})
	}
}

func TestADemonstrationStatesNoAnswerThatItWasNotShown(t *testing.T) {
	gold := search.Document{ID: "gold", Title: "Ada", Text: "She wrote nine long novels about boats. She lived in Bath."}
	q := dataset.Question{Answers: []string{"Bath"}, Hops: []dataset.Hop{{Question: "Ada", Answer: "Bath", Gold: &gold}}}
	for text, want := range map[string]synth.Reason{
		"She wrote nine long novels about boats.": synth.EvidenceNotFound,
		"She lived in Bath.":                      "",
	} {
		env := scripted.Env(nil, scripted.Shelf{{ID: "7", Title: "Ada", Text: text}})
		if _, reason, err := synth.Demonstrate(t.Context(), q, env.Searcher, env.Protocol); reason != want || err != nil {
			t.Errorf("%q gave the reason %q and %v", text, reason, err)
		}
	}
}

// showsItsAnswer reports that another passage of a gold paragraph's page gave the answer of its hop.
func showsItsAnswer(a rollout.Attempt, q dataset.Question, gold search.Document) bool {
	for i, hop := range q.Hops {
		for _, hit := range a.Turns()[i].Hits {
			if *hop.Gold == gold && hit.Title == gold.Title && strings.Contains(hit.Text, hop.Answer) {
				return true
			}
		}
	}
	return false
}

func indexOf(t *testing.T, documents []search.Document) *bm25.Index {
	dir := t.TempDir()
	each := func(yield func(search.Document, error) bool) {
		for _, document := range documents {
			if !yield(document, nil) {
				return
			}
		}
	}
	_, err := bm25.Build(t.Context(), dir, each, bm25.BuildOptions{})
	check(t, err)
	index, err := bm25.Open(dir, bm25.Defaults())
	check(t, err)
	t.Cleanup(func() { check(t, index.Close()) })
	return index
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
