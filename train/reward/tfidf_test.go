package reward_test

import (
	"encoding/json"
	"math"
	"os"
	"testing"

	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A knownRound is a search that found these of a question's paragraphs, and what it should earn.
type knownRound struct {
	Hits             []int
	Gain, Redundancy float64
}

// assertRounds returns the largest difference.
func assertRounds(t *testing.T, question dataset.Question, want []knownRound) (worst float64) {
	t.Helper()
	root := &rollout.Turn{}
	last := root
	for _, round := range want {
		last = &rollout.Turn{Parent: last, Call: rollout.Call{Tool: rollout.Search}}
		for _, i := range round.Hits {
			last.Hits = append(last.Hits, search.Hit{Document: question.Paragraphs[i]})
		}
		last.Uncut = last.Hits
	}
	got := reward.Rounds(rollout.Attempt{Task: &rollout.Task{Question: question}, First: root, Last: last})
	if len(got) != len(want) {
		t.Fatalf("%s: %d rounds, want %d", question.ID, len(got), len(want))
	}
	for i, round := range got {
		difference := max(math.Abs(round.Gain-want[i].Gain), math.Abs(round.Redundancy-want[i].Redundancy))
		worst = max(worst, difference)
		if !(difference <= 1e-8) {
			t.Errorf("%s, round %d: gain %v and redundancy %v, want %+v", question.ID, i, round.Gain, round.Redundancy, want[i])
		}
	}
	return worst
}

func TestRoundsMatchScikitLearnOnMuSiQue(t *testing.T) {
	file, err := dataset.Read(shareddata.Path(t, "musique/migres_musique_200.jsonl"))
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Question int
		Rounds   []knownRound
	}
	text, err := os.ReadFile("testdata/gains.json")
	if err == nil {
		err = json.Unmarshal(text, &cases)
	}
	if err != nil || len(cases) == 0 {
		t.Fatalf("read %d cases: %v", len(cases), err)
	}
	worst := 0.0
	for _, c := range cases {
		worst = max(worst, assertRounds(t, file.Questions[c.Question], c.Rounds))
	}
	t.Logf("largest difference in %d questions: %.2g", len(cases), worst)
}

func TestRoundsMatchAWorkedExample(t *testing.T) {
	const a, b, c, cats = 0, 1, 2, 3
	paragraphs := []search.Document{
		a: {Text: "Paris is the capital of France."}, b: {Text: "France has many rivers and the Seine is one."},
		c: {Text: "The Seine flows through Paris."}, cats: {Text: "Cats purr."},
	}
	question := dataset.Question{ID: "Paris", Paragraphs: paragraphs, Gold: []search.Document{paragraphs[a], paragraphs[c]}}
	assertRounds(t, question, []knownRound{{[]int{b, cats}, 0.17803668, 0}, {[]int{a, b}, 0.38468233, 0.5}, {[]int{c, a}, 0.43728099, 0.5}})

	// Once one gold document is found, what B leaves to gain on it shows B's cosine with it.
	const cosineBA, cosineBC = 0.23063533, 0.12543803
	first := knownRound{[]int{b}, (cosineBA + cosineBC) / 2, 0}
	assertRounds(t, question, []knownRound{first, {[]int{a}, (1 - cosineBA) / 2, 0}})
}
