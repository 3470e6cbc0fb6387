package reward_test

import (
	"testing"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
)

func TestEvidenceInACorpusThatIsCutAnotherWay(t *testing.T) {
	const (
		born  = "Ada Quill (1901–1980) was born in Bath."
		wrote = "She wrote nine novels about the river and the people who worked on its barges."
	)
	gold := search.Document{ID: "gold", Title: "Quill &amp; C\u00f3", Text: born + " " + wrote}
	other := search.Document{ID: "other", Title: "Bath", Text: "Bath is on the Avon."}
	bare := dataset.Question{Answers: []string{"Avon"}, Gold: []search.Document{gold, other}}
	withSentence, withHops, alone := bare, bare, bare
	withHops.Hops = []dataset.Hop{{Answer: "Bath", Gold: &gold}, {Answer: "Avon", Gold: &other}}
	withSentence.Hops = withHops.Hops
	withSentence.GoldSentences = map[string][]string{gold.Title: {born, "."}}
	alone.Gold = bare.Gold[:1]

	const title = "\"Quill & Co\u0301\""
	for _, c := range []struct {
		name        string
		question    dataset.Question
		title, text string
		counts      bool
	}{
		{"a supporting sentence", withSentence, title, "Quill & Co Ada Quill ( 1901 - 1980 ) was born in Bath . She", true},
		{"that under another title", withSentence, "Bath", born, false},
		{"half of it", withSentence, title, "was born in Bath. She wrote", false},
		{"that sentence, when none is named", bare, title, born, false},
		{"the hop's answer", withHops, title, "She left Bath early.", true},
		{"that inside a word", withHops, title, "She left Bathurst early.", false},
		{"another hop's answer", withHops, title, "She swam in the Avon.", false},
		{"the answer of a question with one paragraph", alone, title, "She swam in the Avon.", true},
		{"most of the words", bare, title, wrote + " Her last was a failure.", true},
		{"most of the words, scattered", bare, title, "barges its on worked who people the and river the about novels nine wrote", false},
		{"the title alone", withSentence, title, "The firm closed in 1990.", false},
	} {
		hits := []search.Hit{{Document: search.Document{ID: "7", Title: c.title, Text: c.text}}}
		if got := reward.HoldsEvidence(hits, c.question, gold); got != c.counts {
			t.Errorf("%s: counts is %v", c.name, got)
		}
	}
}

func TestMostOfAParagraphNeedsATitleAndNoSpaces(t *testing.T) {
	for title, counts := range map[string]bool{"北京": true, "": false} {
		gold := search.Document{ID: "gold", Title: title, Text: "北京是中国的首都也是最大的城市之一"}
		hits := []search.Hit{{Document: search.Document{ID: "7", Title: title, Text: "中国的首都也是最大的城市"}}}
		if got := reward.HoldsEvidence(hits, dataset.Question{}, gold); got != counts {
			t.Errorf("under the title %q, counts is %v", title, got)
		}
	}
}
