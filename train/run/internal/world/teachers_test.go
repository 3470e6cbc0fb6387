package world_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/train/run/internal/world"
)

func TestTheSimulatorLearnsEveryFactOfTrainingAndNoOther(t *testing.T) {
	w := world.New(1)
	facts, taught := factsOf(w), map[string]bool{}
	heldOut := name.FindAllString(text(t, w.HeldOut()), -1)
	for _, lesson := range w.Facts() {
		query, reply := lesson.Messages[0].Content, lesson.Messages[1].Content
		passage := strings.TrimPrefix(reply, "Doc 1: ")
		parts := fact.FindStringSubmatch(passage)
		if parts == nil || query != parts[1]+" "+parts[2] || facts[query] != parts[3] {
			t.Fatalf("%q is answered with %q", query, reply)
		}
		if slices.Contains(heldOut, parts[2]) || slices.Contains(heldOut, parts[3]) {
			t.Fatalf("%q is held out", reply)
		}
		taught[passage] = true
	}
	for _, q := range w.Training() {
		for _, paragraph := range q.Paragraphs {
			if !taught[paragraph.Text] {
				t.Fatalf("%q is not taught", paragraph.Text)
			}
		}
	}
}

func TestTheProposerAsksOnlyWhatItHasRead(t *testing.T) {
	proposal := regexp.MustCompile(`^(?:<chain> (.*) </chain> )?<question> (.*) </question> <answer> (.*) </answer>$`)
	for _, listsChain := range []bool{true, false} {
		byHops := map[int]int{}
		for _, d := range world.New(1).Proposals(500, listsChain) {
			read := map[string]string{}
			for _, passage := range []string{strings.TrimPrefix(d.Question, "propose "), d.Turns[0].Hits[0].Text} {
				parts := fact.FindStringSubmatch(passage)
				read[parts[1]+" "+parts[2]] = parts[3]
			}
			parts := proposal.FindStringSubmatch(d.Turns[1].Action)
			chain, question, answer := parts[1], parts[2], parts[3]
			names := []string{name.FindString(question)}
			for _, r := range slices.Backward(relation.FindAllStringSubmatch(question, -1)) {
				names = append(names, read[r[1]+" "+names[len(names)-1]])
			}
			wantedChain := ""
			if listsChain {
				wantedChain = strings.Join(names, " ; ")
			}
			sought := name.FindString(d.Turns[0].Action)
			searchIsSound := strings.Contains(d.Question, sought) && strings.Contains(d.Turns[0].Hits[0].Text, sought)
			if answer != names[len(names)-1] || chain != wantedChain || !searchIsSound {
				t.Fatalf("having read %v, the teacher says %+v", read, d.Turns)
			}
			if len(names) == 3 && strings.Contains(d.Turns[0].Hits[0].Text, " of "+names[1]+" is ") {
				t.Fatalf("a search for a bare name gives away the second hop of %+v", d.Turns)
			}
			byHops[len(names)-1]++
		}
		if byHops[1] < 100 || byHops[2] < 100 {
			t.Errorf("its questions, by their hops, are %v", byHops)
		}
	}
}
