package dataset

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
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

	GoldenAnswers answerList `json:"golden_answers"`
	Answer        answerList `json:"answer"`
	Answers       answerList `json:"answers"`
	Aliases       answerList `json:"answer_aliases"`

	Paragraphs    []musiqueParagraph `json:"paragraphs"`
	Decomposition []musiqueHop       `json:"question_decomposition"`

	Context   hotpotContext   `json:"context"`
	Facts     supportingFacts `json:"supporting_facts"`
	Evidences any             `json:"evidences"` // only 2Wiki has these

	Sentences map[string][]string `json:"gold_sentences_by_title"` // as a Row keeps the supporting facts

	Answerable any `json:"answerable"` // a table has it as text

	// CofCA's, whose other fields are HotpotQA's.
	SubQuestions loose[records.Texts] `json:"sub_questions"`
	SubAnswers   loose[records.Texts] `json:"sub_answers"`

	// StepSearch's.
	FinalAnswer answerList         `json:"final_answer"`
	Keys        []records.Texts    `json:"sub_searchs"`
	Support     []musiqueParagraph `json:"sub_support_docs"`

	Metadata flashRAGMetadata `json:"metadata"`

	verlFields
	browseCompFields
	raw   json.RawMessage
	extra map[string]json.RawMessage
}

// FlashRAG moves a data set's own fields to "metadata". Other files may have mere text there.
type flashRAGMetadata struct {
	Decomposition []musiqueHop    `json:"question_decomposition"`
	Context       hotpotContext   `json:"context"`
	Facts         supportingFacts `json:"supporting_facts"`
	Answerable    any             `json:"answerable"`
}

func (m *flashRAGMetadata) UnmarshalJSON(raw []byte) error {
	type fields flashRAGMetadata
	if raw[0] != '{' {
		return nil
	}
	return json.Unmarshal(raw, (*fields)(m))
}

var errNoAnswer = errors.New(`the row has no answer in "answer", "answers" or "golden_answers" ` +
	`(set columns.answer if it has another name)`)

func (r *row) question(columns Columns, position, line int) (Question, error) {
	if err := r.liftVerl(); err != nil {
		return Question{}, err
	}
	if err := r.takeColumns(columns); err != nil {
		return Question{}, err
	}
	r.liftSQuAD()
	if err := r.checkDecrypted(); err != nil {
		return Question{}, err
	}
	if err := search.Check(r.Question, 1); err != nil {
		return Question{}, err
	}
	if isBlank(r.Question) && r.extra["contents"] != nil {
		return Question{}, errors.New(`the row has no "question": this is a corpus, not a question file`)
	}
	if isBlank(r.Question) {
		return Question{}, errors.New(`the row has no "question" (set columns.question if it has another name)`)
	}
	answers := r.answers()
	if len(answers) == 0 {
		return Question{}, errNoAnswer
	}
	hops := r.hops()
	missing := r.Context.lacks(r.Facts) + r.Metadata.Context.lacks(r.Metadata.Facts)
	for _, hop := range hops {
		if hop.Gold == nil {
			missing++
		}
	}
	return Question{
		ID:      cmp.Or(string(cmp.Or(r.ID, r.HotpotID, r.QueryID, r.Index)), strconv.Itoa(position)),
		Text:    r.Question,
		Answers: answers,
		Gold:    r.gold(hops),
		Hops:    hops,
		Line:    line,
		Keys:    r.keys(),

		GoldSentences: r.goldSentences(),

		Prompt:       r.Prompt.value,
		Source:       string(r.Source.value),
		MissingGold:  missing,
		Unanswerable: isFalse(r.Answerable) || isFalse(r.Metadata.Answerable),
		Extra:        r.extra,
	}, nil
}

// answers leaves out blank ones, which would reward saying nothing.
func (r *row) answers() []string {
	answers := slices.Concat(r.GoldenAnswers, r.Answer, r.Answers, r.FinalAnswer, r.Aliases)
	for _, answer := range answers {
		if whole := wholeNumber.FindStringSubmatch(string(answer)); whole != nil {
			answers = append(answers, records.Text(whole[1]))
		}
	}
	return distinct(records.Texts(answers))
}

// pandas writes 1923 as 1923.0 in a column that has a gap, and answers are compared as text.
var wholeNumber = regexp.MustCompile(`^(-?\d+)\.0$`)

// keys leaves out a sub-question that has none, since no search could earn its share.
func (r *row) keys() (keys [][]string) {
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

func (r *row) hops() []Hop {
	var hops []Hop
	for _, hop := range slices.Concat(r.Decomposition, r.Metadata.Decomposition) {
		hops = append(hops, Hop{Question: hop.Question, Answer: string(hop.Answer), Gold: hop.gold(r.Paragraphs)})
	}
	if questions, answers := r.SubQuestions.value, r.SubAnswers.value; hops == nil && len(questions) == len(answers) {
		for i := range questions {
			hops = append(hops, Hop{Question: string(questions[i]), Answer: string(answers[i])})
		}
	}
	return hops
}

// gold lists the supporting paragraphs in the order of the hops or the facts.
func (r *row) gold(hops []Hop) []search.Document {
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
	if r.isSQuAD() {
		gold.add(r.Context.documents()...)
	}
	gold.add(r.Context.named(r.Facts)...)
	gold.add(r.Metadata.Context.named(r.Metadata.Facts)...)
	gold.add(documentsOf(r.EvidenceDocs, r.GoldDocs)...)
	return gold.documents
}

// goldSentences is nil if the row names none.
func (r *row) goldSentences() map[string][]string {
	sentences := r.Context.sentences(r.Facts)
	maps.Copy(sentences, r.Metadata.Context.sentences(r.Metadata.Facts))
	maps.Copy(sentences, r.Sentences)
	if len(sentences) == 0 {
		return nil
	}
	return sentences
}

func (r *row) paragraphs() []search.Document {
	var paragraphs []search.Document
	for _, paragraph := range slices.Concat(r.Paragraphs, r.Support) {
		paragraphs = append(paragraphs, paragraph.document())
	}
	for _, hop := range slices.Concat(r.Decomposition, r.Metadata.Decomposition) {
		if hop.Paragraph != nil {
			paragraphs = append(paragraphs, hop.Paragraph.document())
		}
	}
	context := slices.Concat(r.Context, r.Metadata.Context)
	return slices.Concat(paragraphs, context.documents(), documentsOf(r.EvidenceDocs, r.GoldDocs, r.NegativeDocs))
}

const formatPlain = "plain"

func (r *row) format() string {
	switch {
	case r.Keys != nil || r.Support != nil:
		return "stepsearch"
	case strings.HasPrefix(string(r.RewardModel.value.Truth), "{"):
		return "search-r1"
	case r.RewardModel.value.Truth != nil:
		return "verl"
	case r.isBrowseComp():
		return "browsecomp-plus"
	case r.isSQuAD():
		return "squad"
	case r.SubAnswers.value != nil:
		return "cofca"
	case r.GoldenAnswers != nil:
		return "flashrag"
	case r.Paragraphs != nil || r.Decomposition != nil:
		return "musique"
	case r.Evidences != nil:
		return "2wiki"
	case r.Context.has(func(title string) bool { return title != "" }) || r.Facts != nil:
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

func isFalse(value any) bool {
	return slices.Contains([]string{"false", "0", "no"}, strings.ToLower(fmt.Sprint(value)))
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
