package dataset

import (
	"slices"

	"github.com/forage/forage/search"
)

// A Row is a question as it is written to a file: MuSiQue's fields, and StepSearch's too if it
// has keys. Read gives back the question, its answers and its evidence.
type Row struct {
	ID         string         `json:"id"`
	Question   string         `json:"question"`
	Answer     string         `json:"answer"`
	Aliases    []string       `json:"answer_aliases"`
	Paragraphs []RowParagraph `json:"paragraphs"`
	Hops       []RowHop       `json:"question_decomposition,omitempty"`

	GoldSentences map[string][]string `json:"gold_sentences_by_title,omitempty"`

	FinalAnswer string         `json:"final_answer,omitempty"`
	Keys        [][]string     `json:"sub_searchs,omitempty"`
	Support     []RowParagraph `json:"sub_support_docs,omitempty"`
}

// A RowParagraph is a paragraph of a Row.
type RowParagraph struct {
	Index      int    `json:"idx"`
	Title      string `json:"title"`
	Text       string `json:"paragraph_text"`
	Supporting bool   `json:"is_supporting"`
}

// A RowHop is a hop of a Row, with its paragraph's place.
type RowHop struct {
	Question  string `json:"question"`
	Answer    string `json:"answer"`
	Paragraph *int   `json:"paragraph_support_idx"`
}

// Row lays the question out for writing.
func (q Question) Row() Row {
	row := Row{ID: q.ID, Question: q.Text, Answer: q.Answers[0], Aliases: q.Answers[1:], Keys: q.Keys, GoldSentences: q.GoldSentences}
	distractors := slices.DeleteFunc(slices.Clone(q.Paragraphs), func(d search.Document) bool { return slices.Contains(q.Gold, d) })
	documents := slices.Concat(q.Gold, distractors)
	for i, d := range documents {
		row.Paragraphs = append(row.Paragraphs, RowParagraph{i, d.Title, d.Text, i < len(q.Gold)})
	}
	for _, hop := range q.Hops {
		written := RowHop{Question: hop.Question, Answer: hop.Answer}
		if hop.Gold != nil {
			written.Paragraph = new(slices.Index(documents, *hop.Gold))
		}
		row.Hops = append(row.Hops, written)
	}
	if len(q.Keys) > 0 {
		row.FinalAnswer = row.Answer
		row.Support = row.Paragraphs[:len(q.Gold)]
	}
	return row
}
