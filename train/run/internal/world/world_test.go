package world_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/internal/world"
)

var (
	name     = regexp.MustCompile(`[A-Z][a-z]+ [A-Z][a-z]+`)
	fact     = regexp.MustCompile(`^the (\w+) of (\w+ \w+) is (\w+ \w+) \.$`)
	relation = regexp.MustCompile(`the (\w+) of`)
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func written[T any](t *testing.T, list []T) string {
	path := filepath.Join(t.TempDir(), "list.jsonl")
	check(t, records.Write(path, list))
	return path
}

func text[T any](t *testing.T, list []T) string {
	lines, err := records.Encode(list)
	check(t, err)
	return string(lines)
}

// factsOf maps "relation subject" to its object, from the passages' text alone.
func factsOf(w *world.World) map[string]string {
	facts := map[string]string{}
	for _, passage := range w.Passages {
		parts := fact.FindStringSubmatch(passage.Text)
		facts[parts[1]+" "+parts[2]] = parts[3]
	}
	return facts
}

func TestANameAndARelationFindTheirPassageFirst(t *testing.T) {
	for seed := range lm.Seed(3) {
		w, dir := world.New(seed), t.TempDir()
		_, err := bm25.Build(t.Context(), dir, search.ReadCorpus(search.CorpusOptions{}, written(t, w.Passages)), bm25.BuildOptions{})
		check(t, err)
		index, err := bm25.Open(dir, bm25.Defaults())
		check(t, err)
		facts := factsOf(w)
		if len(facts) != 1200 || index.Len() != 1200 {
			t.Errorf("seed %d: %d facts in %d passages, want 1200", seed, len(facts), index.Len())
		}
		for query, object := range facts {
			hits, err := index.Search(t.Context(), query, 2)
			check(t, err)
			if hits[0].Text != "the "+strings.Replace(query, " ", " of ", 1)+" is "+object+" ." || hits[0].Score == hits[1].Score {
				t.Errorf("seed %d: %q finds %v", seed, query, hits)
			}
		}
		check(t, index.Close())
	}
}

func TestQuestionsFollowFromThePassages(t *testing.T) {
	w := world.New(1)
	file, err := dataset.Read(written(t, slices.Concat(w.Training(), w.HeldOut())))
	check(t, err)
	facts, byHops := factsOf(w), map[int]int{}
	for _, q := range file.Questions {
		at, relations := name.FindString(q.Text), relation.FindAllStringSubmatch(q.Text, -1)
		for _, r := range slices.Backward(relations) {
			at = facts[r[1]+" "+at]
		}
		byHops[len(relations)]++
		if at != q.Answers[0] || len(q.Hops) != len(relations) || len(q.Gold) != len(relations) {
			t.Errorf("the passages answer %q to %+v", at, q)
		}
	}
	if want := map[int]int{1: 1200, 2: 1200}; !reflect.DeepEqual(byHops, want) {
		t.Errorf("questions by hops: %v, want %v", byHops, want)
	}
}

func TestTrainingNeverShowsAHeldOutEntity(t *testing.T) {
	for seed := range lm.Seed(3) {
		w, heldOut := world.New(seed), map[string]bool{}
		for _, entity := range name.FindAllString(text(t, w.HeldOut()), -1) {
			heldOut[entity] = true
		}
		shown := name.FindAllString(text(t, w.Training())+text(t, w.Demonstrations(2000)), -1)
		if i := slices.IndexFunc(shown, func(entity string) bool { return heldOut[entity] }); i >= 0 {
			t.Errorf("seed %d: training shows %s", seed, shown[i])
		}
		if len(heldOut) != 120 {
			t.Errorf("seed %d: %d entities are held out, want 120", seed, len(heldOut))
		}
	}
}

// By chance the teacher takes the right number of hops half the time, and the right relation
// half the time at each: (1/4 + 1/8) / 2 of its answers are right.
func TestTheTeacherCopiesFaithfullyAndAnswersByChance(t *testing.T) {
	w := world.New(1)
	facts, training, right := factsOf(w), w.Training(), 0.0
	action := regexp.MustCompile(`^<think> [a-z ]+ </think> (?:<search> (\w+) (\w+ \w+) </search>|<answer> (\w+ \w+) </answer>)$`)
	for i, d := range w.Demonstrations(len(training)) {
		at := name.FindString(d.Question)
		for j, move := range d.Turns {
			parts, isLast := action.FindStringSubmatch(move.Action), j == len(d.Turns)-1
			if parts == nil || parts[2]+parts[3] != at || isLast != (parts[3] != "") {
				t.Fatalf("having read %q, the teacher says %q", at, move.Action)
			}
			if !isLast {
				at = facts[parts[1]+" "+at]
				if move.Hits[0].Text != fmt.Sprintf("the %s of %s is %s .", parts[1], parts[2], at) {
					t.Fatalf("%q finds %v", move.Action, move.Hits)
				}
			}
		}
		if at == training[i].Answer {
			right++
		}
	}
	if share := right / float64(len(training)); share < 0.15 || share > 0.23 {
		t.Errorf("the teacher is right on %.2f of the questions, want about 0.19", share)
	}
}

func TestTheSeedDecidesTheWorld(t *testing.T) {
	all := func(w *world.World) string {
		return text(t, w.Passages) + text(t, w.HeldOut()) + text(t, w.Demonstrations(50))
	}
	w := world.New(1)
	if first := all(w); first != all(w) || first != all(world.New(1)) || first == all(world.New(2)) {
		t.Error("a world should be the same whenever it is asked, and differ from another seed's")
	}
}

func TestTheModelHasATokenForEveryWord(t *testing.T) {
	dir := t.TempDir()
	check(t, world.DescribeModel(dir, "qwen3"))
	var tokenizer struct {
		Model struct{ Vocab map[string]int }
	}
	definition, err := os.ReadFile(filepath.Join(dir, "tokenizer.json"))
	check(t, errors.Join(err, json.Unmarshal(definition, &tokenizer)))

	var texts []string
	for _, overrides := range [][]recipe.Override{world.WarmStart(recipe.Needs{}), world.Reinforcement(recipe.Needs{})} {
		s, err := recipe.Load(false, overrides...)
		check(t, err)
		e := s.Episode
		all := e.Prompt + e.Observation + e.Passage + e.Reminder + e.ForcedAnswer
		texts = append(texts, template.Fill(all, "question", "", "passages", "", "text", ""))
	}
	w := world.New(1)
	for _, passage := range w.Passages {
		texts = append(texts, passage.Text)
	}
	for _, d := range w.Demonstrations(200) {
		texts = append(texts, d.Question, d.Turns[0].Action, d.Turns[1].Action)
	}
	for word := range strings.FieldsSeq(strings.Join(texts, " ")) {
		if _, known := tokenizer.Model.Vocab["▁"+word]; !known {
			t.Fatalf("%q has no token", word)
		}
	}
}
