package dataset

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
)

// A hotpotContext is the paragraphs of a HotpotQA or 2Wiki row. The official
// files list [title, sentences] pairs, and FlashRAG keeps parallel lists.
type hotpotContext []search.Document

var errContext = errors.New(`"context" should be a list of [title, sentences] pairs, or "title" and "sentences" lists of one length`)

func (c *hotpotContext) UnmarshalJSON(raw []byte) error {
	if raw[0] == '{' {
		return c.readColumns(raw)
	}
	if texts := (records.Texts{}); json.Unmarshal(raw, &texts) == nil { // a table's column of plain text
		for _, text := range distinct(texts) {
			*c = append(*c, newParagraph("", text))
		}
		return nil
	}
	if rows := []passage.Row{}; json.Unmarshal(raw, &rows) == nil {
		for _, row := range rows {
			_, title, text, err := row.Read()
			if err != nil {
				return errContext
			}
			*c = append(*c, newParagraph(title, text))
		}
		return nil
	}
	var pairs [][]records.Texts
	if json.Unmarshal(raw, &pairs) != nil {
		return errContext
	}
	for _, pair := range pairs {
		if len(pair) != 2 || len(pair[0]) != 1 {
			return errContext
		}
		*c = append(*c, newParagraph(string(pair[0][0]), joinSentences(pair[1])))
	}
	return nil
}

func (c *hotpotContext) readColumns(raw []byte) error {
	var columns struct {
		Titles    []records.Text  `json:"title"`
		Sentences []records.Texts `json:"sentences"`
		Content   []records.Texts `json:"content"` // another name for the sentences
	}
	if json.Unmarshal(raw, &columns) != nil {
		return errContext
	}
	sentences := slices.Concat(columns.Sentences, columns.Content)
	if len(sentences) != len(columns.Titles) {
		return errContext
	}
	for i, title := range columns.Titles {
		*c = append(*c, newParagraph(string(title), joinSentences(sentences[i])))
	}
	return nil
}

// titled returns the paragraphs that have one of the titles, in the titles' order.
func (c hotpotContext) titled(titles supportingTitles) []search.Document {
	var paragraphs []search.Document
	for _, title := range titles {
		for _, paragraph := range c {
			if paragraph.Title == string(title) {
				paragraphs = append(paragraphs, paragraph)
			}
		}
	}
	return paragraphs
}

// lacks counts the distinct titles that no paragraph has.
func (c hotpotContext) lacks(titles supportingTitles) (count int) {
	for _, title := range distinct(records.Texts(titles)) {
		if !c.has(func(t string) bool { return t == title }) {
			count++
		}
	}
	return count
}

func (c hotpotContext) has(isTitle func(string) bool) bool {
	return slices.ContainsFunc(c, func(paragraph search.Document) bool { return isTitle(paragraph.Title) })
}

// joinSentences restores a paragraph. HotpotQA's sentences bring the spaces
// between them, and 2Wiki's do not.
func joinSentences(sentences records.Texts) string {
	separator := " "
	parts := make([]string, len(sentences))
	for i, sentence := range sentences {
		parts[i] = string(sentence)
		if i > 0 && strings.HasPrefix(parts[i], " ") {
			separator = ""
		}
	}
	return strings.Join(parts, separator)
}

// supportingTitles are the titles that a row's supporting facts name. Evidence
// is kept by the paragraph, so the sentence numbers are not needed.
type supportingTitles []records.Text

var errFacts = errors.New(`"supporting_facts" should be a list of [title, sentence number] pairs, or have a "title" list`)

func (s *supportingTitles) UnmarshalJSON(raw []byte) error {
	if raw[0] == '{' {
		var columns struct {
			Titles []records.Text `json:"title"`
		}
		if json.Unmarshal(raw, &columns) != nil {
			return errFacts
		}
		*s = columns.Titles
		return nil
	}
	var pairs [][]records.Text
	if json.Unmarshal(raw, &pairs) != nil {
		return errFacts
	}
	for _, pair := range pairs {
		if len(pair) != 2 {
			return errFacts
		}
		*s = append(*s, pair[0])
	}
	return nil
}
