package synth_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/scripted"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/synth"
)

// documentWriter asks the script "write PASSAGES", "join NAME in PASSAGES", "read QUESTION in PASSAGES" and "recall QUESTION".
func documentWriter(script scripted.Chat) synth.Pipeline {
	p := pipelineWith("", script)
	p.Protocol.Passage = "{text}"
	p.Documents.Prompt, p.Documents.TwoHopPrompt = "write {passages}", "join {name} in {passages}"
	p.Documents.ClosedPrompt = "recall {question}"
	return p
}

func reasonsOf(y synth.Yield[synth.Labelled]) map[string]synth.Reason {
	reasons := map[string]synth.Reason{}
	for _, drop := range y.Dropped {
		id, _, _ := strings.Cut(drop.ID, "-q")
		reasons[id] = drop.Reason
	}
	return reasons
}

func TestAWrittenQuestionMustPassEveryCheck(t *testing.T) {
	cases := map[string]struct {
		written, read, recalled string
		reason                  synth.Reason
	}{
		"mill":    {"Question: What drives the mill?\nAnswer: the Avon.", "Answer: Avon", "I do not know.", ""},
		"forge":   {"Question: What drives the forge?\nAnswer: steam", "Answer: steam", "", "answer_not_in_passage"},
		"pump":    {"Question: What drives the pump in the passage?\nAnswer: Avon", "Answer: Avon", "", "refers_to_the_passage"},
		"loom":    {"Question: Does the Avon drive the loom?\nAnswer: Avon", "Answer: Avon", "", "answer_in_question"},
		"press":   {"Question: What is it?\nAnswer: Avon", "Answer: Avon", "", "too_vague"},
		"lathe":   {"Question: What drives the lathe?\nAnswer: Avon", "Answer: the Severn", "", "reader_misses_answer"},
		"saw":     {"Question: What drives the saw?\nAnswer: Avon", "Answer: Avon", "It may be the Avon, I say.", "answered_from_memory"},
		"bellows": {"No.", "", "", "unreadable_reply"},
	}
	var documents []search.Document
	for name := range cases {
		documents = append(documents, search.Document{ID: name, Text: "For most of every year the Avon drives the " + name})
	}
	p := documentWriter(func(message string) string {
		for name, c := range cases {
			if verb, rest, _ := strings.Cut(message, " "); strings.Contains(rest, "the "+name) {
				return map[string]string{"write": c.written, "read": c.read, "recall": c.recalled}[verb]
			}
		}
		return scripted.Fail
	})
	p.Documents.TwoHopShare = 0
	y, err := p.FromDocuments(t.Context(), indexOf(t, documents))
	check(t, err)
	for name, c := range cases {
		if got := reasonsOf(y)[name]; got != c.reason {
			t.Errorf("the %s's question was dropped for %q, and not for %q", name, got, c.reason)
		}
	}
	q := readBack(t, y.Kept).Questions[0]
	if len(y.Kept) != 1 || !y.Kept[0].ModelLabelled || y.Kept[0].LabelledBy != "w" || q.Answers[0] != "the Avon" || len(q.Gold) != 1 {
		t.Errorf("kept %+v", y.Kept)
	}
}

func TestTwoHopsMustNeedBothPassages(t *testing.T) {
	const born, lies = "The poet Ada Byron was born in Bath long ago.", "The old town of Bath lies on the river Avon."
	index := indexOf(t, []search.Document{{ID: "1", Title: "Notes", Text: born}, {ID: "2", Title: "Notes", Text: lies}})
	for _, enough := range []string{born + lies, born, lies} {
		p := documentWriter(func(message string) string {
			switch {
			case message == "join Bath in "+born+lies:
				return "First: Where was Ada Byron born?\nSecond: What river does Bath lie on?\n" +
					"Question: On what river was Ada Byron born?\nAnswer: Avon"
			case strings.HasPrefix(message, "join"):
				return "First: a\nSecond: b\nQuestion: c\nAnswer: d"
			case strings.HasPrefix(message, "read") && strings.Contains(message, enough):
				return "Answer: Avon"
			}
			return "Answer: Thames"
		})
		p.Documents.TwoHopShare = 1
		y, err := p.FromDocuments(t.Context(), index)
		check(t, err)
		if enough != born+lies {
			if reasonsOf(y)["2"] != "answered_from_one_passage" {
				t.Errorf("with %q enough, the drops are %+v", enough, y.Dropped)
			}
			continue
		}
		q := readBack(t, y.Kept).Questions[0]
		got := fmt.Sprint(q.Hops[0].Answer, "|", q.Hops[1].Question, "|", q.Hops[1].Gold.Text)
		if got != "Bath|What river does #1 lie on?|"+lies {
			t.Errorf("the hops are %s", got)
		}
	}
}

func TestAWriterWhoseQuestionsFailIsStoppedEarly(t *testing.T) {
	var documents []search.Document
	for i := range 300 {
		text := fmt.Sprint("there is a fact in this passage, whose number is ", i)
		documents = append(documents, search.Document{ID: fmt.Sprint(i), Text: text})
	}
	p := documentWriter(func(string) string { return "Question: What?\nAnswer: nothing" })
	y, err := p.FromDocuments(t.Context(), indexOf(t, documents))
	const want = "only 0 of the first 64 questions that w wrote passed the checks (64 answer_not_in_passage)"
	if err == nil || !strings.HasPrefix(err.Error(), want) || len(y.Dropped) != 64 || p.Writer.Usage().Calls != 64 {
		t.Errorf("got %v, after %d calls", err, p.Writer.Usage().Calls)
	}
}

func TestRulesJoinPassagesByAName(t *testing.T) {
	p := pipelineWith("", nil)
	p.Writer, p.Documents.TwoHopShare = nil, 1
	y, err := p.FromDocuments(t.Context(), indexOf(t, []search.Document{
		{ID: "1", Source: "a.md", Title: "Work", Text: "Robert Adam designed the Pulteney Bridge."},
		{ID: "2", Source: "a.md", Title: "Life", Text: "Robert Adam was born in 1728."},
		{ID: "3", Source: "b.md", Title: "Life", Text: "Robert Adam was buried in 1792."},
	}))
	check(t, err)
	var got []string
	for _, row := range y.Kept {
		if strings.Contains(row.Question, "he one who designed the Pulteney Bridge") {
			got = append(got, row.Answer)
		}
		if row.ModelLabelled || row.LabelledBy != "rules" || row.Answer == "1792" {
			t.Errorf("kept %+v", row)
		}
	}
	if !slices.Contains(got, "1728") {
		t.Errorf("kept %q", got)
	}
}

func TestRulesOnRealParagraphs(t *testing.T) {
	file, err := dataset.Read(shareddata.Path(t, "squad/dev-v1.1.json.gz"))
	check(t, err)
	index := indexOf(t, file.Paragraphs[:600])
	p := pipelineWith("", nil)
	p.Writer, p.Documents.Count = nil, 400
	y, err := p.FromDocuments(t.Context(), index)
	check(t, err)
	again, err := p.FromDocuments(t.Context(), index)
	check(t, err)
	groups, twoHops := map[string]int{}, 0
	for i, q := range readBack(t, y.Kept).Questions {
		for _, hop := range q.Hops {
			if !reward.Mentions([]search.Hit{{Document: *hop.Gold}}, hop.Answer) {
				t.Errorf("%q is not in its passage", hop.Answer)
			}
			if group, isKnown := groups[hop.Gold.Title]; isKnown && group != y.Kept[i].DocumentGroup {
				t.Errorf("%s is in two groups", hop.Gold.Title)
			}
			groups[hop.Gold.Title] = y.Kept[i].DocumentGroup
		}
		twoHops += len(q.Hops) - 1
		if q.Text != again.Kept[i].Question {
			t.Fatalf("%q became %q", q.Text, again.Kept[i].Question)
		}
	}
	if len(y.Kept) < 380 || twoHops < 60 || twoHops > 80 || len(groups) < 5 {
		t.Errorf("kept %d, of which %d have two hops, from %d documents", len(y.Kept), twoHops, len(groups))
	}
}

func TestDemonstrationsFromAnswersAlone(t *testing.T) {
	p := pipelineWith("", nil)
	p.Protocol.Top = 1
	index := indexOf(t, []search.Document{
		{ID: "1", Title: "Ada", Text: "She was born in Bath, no doubt."},
		{ID: "2", Title: "Bath", Text: "Bath has the river Avon, and Bath is old."},
		{ID: "3", Title: "Cork", Text: "It has the Lee."},
	})
	tasks := []*rollout.Task{
		scripted.Task("Where was Ada born?", "Bath"), scripted.Task("Where was Ada born, and by what river?", "Avon"),
		scripted.Task("Where did Ada die?", "London"), scripted.Task("What did Ada swim in?", "Lee"), scripted.Task("Is Ada tall?", "no"),
	}
	y, err := p.Demonstrations(t.Context(), tasks, index, false)
	expectYield(t, y, err, "[]", "0 no_gold_documents, 0 no_gold_documents, 0 no_gold_documents")
	var got []string
	for _, d := range y.Kept {
		for _, move := range d.Turns {
			_, call, _ := strings.Cut(move.Action, "\n")
			got = append(got, call)
		}
	}
	want := []string{
		"<search>Where was Ada born?</search>", "<answer>Bath</answer>",
		"<search>Where was Ada born, and by what river?</search>", "<search>Bath Where and by what river?</search>",
		"<answer>Avon</answer>",
	}
	if !slices.Equal(got, want) {
		t.Errorf("the actions are %q", got)
	}
}

func TestACopiedPassageGivesQuestionsToOneGroup(t *testing.T) {
	var documents []search.Document
	for i := range 8 {
		text := "The Pulteney Bridge was designed by Robert Adam in 1769."
		documents = append(documents, search.Document{ID: fmt.Sprint(i), Source: fmt.Sprint(i, ".md"), Text: text})
	}
	p := pipelineWith("", nil)
	p.Writer = nil
	y, err := p.FromDocuments(t.Context(), indexOf(t, documents))
	check(t, err)
	if len(y.Kept) < 2 || slices.ContainsFunc(y.Kept, func(row synth.Labelled) bool { return row.DocumentGroup != 1 }) {
		t.Errorf("kept %+v", y.Kept)
	}
}

func TestADemonstrationMayRestateItsQuestion(t *testing.T) {
	p := pipelineWith("", nil)
	p.RestateQuestion = true
	tasks := []*rollout.Task{scripted.Task("Ada born?", "Bath"), scripted.Task("Ada </search> born?", "Bath")}
	y, err := p.Demonstrations(t.Context(), tasks, library, false)
	expectYield(t, y, err, "[]", "0 spells_a_tag")
	if last := y.Kept[0].Turns[1].Action; last != "<think>Ada born?</think>\n<answer>Bath</answer>" {
		t.Errorf("the last action is %q", last)
	}
}
