package dataset

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
)

// A row has the fields of every format. Their names do not clash, so rows are
// read alike and the format is only reported.
type row struct {
	ID       records.Text `json:"id"`
	HotpotID records.Text `json:"_id"`
	Index    records.Text `json:"idx"`
	Question string       `json:"question"`

	GoldenAnswers records.Texts `json:"golden_answers"`
	Answer        records.Texts `json:"answer"`
	Answers       records.Texts `json:"answers"`
	Aliases       records.Texts `json:"answer_aliases"`

	Paragraphs    []musiqueParagraph `json:"paragraphs"`
	Decomposition []musiqueHop       `json:"question_decomposition"`

	Context   hotpotContext    `json:"context"`
	Facts     supportingTitles `json:"supporting_facts"`
	Evidences any              `json:"evidences"` // only 2Wiki has these

	// StepSearch's.
	FinalAnswer records.Texts      `json:"final_answer"`
	Keys        []records.Texts    `json:"sub_searchs"`
	Support     []musiqueParagraph `json:"sub_support_docs"`

	// FlashRAG moves a data set's own fields here.
	Metadata struct {
		Decomposition []musiqueHop     `json:"question_decomposition"`
		Context       hotpotContext    `json:"context"`
		Facts         supportingTitles `json:"supporting_facts"`
	} `json:"metadata"`
}

func (r row) question(position, line int) (Question, error) {
	if isBlank(r.Question) {
		return Question{}, errors.New(`the row has no "question"`)
	}
	answers := r.answers()
	if len(answers) == 0 {
		return Question{}, errors.New(`the row has no answer in "answer", "answers" or "golden_answers"`)
	}
	hops := r.hops()
	return Question{
		ID:      cmp.Or(string(r.ID), string(r.HotpotID), string(r.Index), strconv.Itoa(position)),
		Text:    r.Question,
		Answers: answers,
		Gold:    r.gold(hops),
		Hops:    hops,
		Line:    line,
		Keys:    r.keys(),
	}, nil
}

// answers leaves out blank ones, which would reward saying nothing.
func (r row) answers() []string {
	return distinct(slices.Concat(r.GoldenAnswers, r.Answer, r.Answers, r.FinalAnswer, r.Aliases))
}

// keys leaves out a sub-question that has none, since no search could earn its share.
func (r row) keys() (keys [][]string) {
	for _, texts := range r.Keys {
		if queries := distinct(texts); queries != nil {
			keys = append(keys, queries)
		}
	}
	return keys
}

// distinct leaves out what is blank or repeated.
func distinct(texts records.Texts) (kept []string) {
	for _, text := range texts {
		if !isBlank(string(text)) && !slices.Contains(kept, string(text)) {
			kept = append(kept, string(text))
		}
	}
	return kept
}

func (r row) hops() []Hop {
	var hops []Hop
	for _, hop := range slices.Concat(r.Decomposition, r.Metadata.Decomposition) {
		hops = append(hops, Hop{Question: hop.Question, Answer: string(hop.Answer), Gold: hop.gold(r.Paragraphs)})
	}
	return hops
}

// gold lists the supporting paragraphs in the order of the hops or the facts.
func (r row) gold(hops []Hop) []search.Document {
	var gold pool
	for _, hop := range hops {
		if hop.Gold != nil {
			gold.add(*hop.Gold)
		}
	}
	for _, paragraph := range r.Paragraphs {
		if paragraph.Supporting {
			gold.add(paragraph.document())
		}
	}
	for _, paragraph := range r.Support {
		gold.add(paragraph.document())
	}
	gold.add(r.Context.titled(r.Facts)...)
	gold.add(r.Metadata.Context.titled(r.Metadata.Facts)...)
	return gold.documents
}

func (r row) paragraphs() []search.Document {
	var paragraphs []search.Document
	for _, paragraph := range slices.Concat(r.Paragraphs, r.Support) {
		paragraphs = append(paragraphs, paragraph.document())
	}
	for _, hop := range slices.Concat(r.Decomposition, r.Metadata.Decomposition) {
		if hop.Paragraph != nil {
			paragraphs = append(paragraphs, hop.Paragraph.document())
		}
	}
	return slices.Concat(paragraphs, r.Context, r.Metadata.Context)
}

const formatPlain = "plain"

func (r row) format() string {
	switch {
	case r.Keys != nil || r.Support != nil:
		return "stepsearch"
	case r.GoldenAnswers != nil:
		return "flashrag"
	case r.Paragraphs != nil || r.Decomposition != nil:
		return "musique"
	case r.Evidences != nil:
		return "2wiki"
	case r.Context != nil || r.Facts != nil:
		return "hotpotqa"
	default:
		return formatPlain
	}
}

// combineFormats lets a row that has lost its evidence pass as any format.
func combineFormats(a, b string) string {
	switch {
	case a == formatPlain:
		return b
	case b == formatPlain || b == a:
		return a
	default:
		return "mixed"
	}
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
