package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
)

func TestTheWriterLearnsToAskAboutEachHopAndToAnswerFromWhatItIsShown(t *testing.T) {
	mayor, employer := "the mayor of Kamo Mavi is Zula Zaro .", "the employer of Zula Zaro is Mitu Zuko ."
	taught := map[string]int{}
	for _, lesson := range lessons([]dataset.Question{{Gold: []search.Document{{Text: mayor}, {Text: employer}}}}) {
		request, reply := lesson.Messages[0].Content, lesson.Messages[1].Content
		taught[reply]++
		if _, answer, _ := strings.Cut(reply, "Answer: "); !strings.Contains(request, " is "+answer+" .") {
			t.Errorf("nothing in %q bears out %q", request, reply)
		}
	}
	for reply, want := range map[string]int{
		"Question: what is the mayor of Kamo Mavi ? \nAnswer: Zula Zaro":    1,
		"Question: what is the employer of Zula Zaro ? \nAnswer: Mitu Zuko": 1,
		"\nAnswer: Zula Zaro": 2,
		"\nAnswer: Mitu Zuko": 2,
	} {
		if taught[reply] != want {
			t.Errorf("%q is taught %d times, want %d", reply, taught[reply], want)
		}
	}
}

func TestEveryArmTrainsOnAsManyWrittenQuestions(t *testing.T) {
	written, chosen := filepath.Join(t.TempDir(), "written.jsonl"), filepath.Join(t.TempDir(), "chosen.jsonl")
	chooseFrom := func(count int) error {
		var questions []dataset.Question
		for i := range count {
			questions = append(questions, dataset.Question{ID: fmt.Sprint(i), Text: fmt.Sprint("what is ", i), Answers: []string{"this"}})
		}
		if err := writeQuestions(written, questions); err != nil {
			t.Fatal(err)
		}
		return choose(written, chosen, nil)
	}
	if err := chooseFrom(chosenQuestions - 1); err == nil || !strings.Contains(err.Error(), "each arm takes") {
		t.Errorf("with too few questions, the error is %v", err)
	}
	if err := chooseFrom(chosenQuestions + 1); err != nil {
		t.Fatal(err)
	}
	file, err := dataset.Read(chosen)
	if err != nil {
		t.Fatal(err)
	}
	if len(file.Questions) != chosenQuestions {
		t.Errorf("%d questions were chosen, want %d", len(file.Questions), chosenQuestions)
	}
}
