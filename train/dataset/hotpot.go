package dataset

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
)

// A hotpotContext is the paragraphs of a HotpotQA or 2Wiki row. The official
// files list [title, sentences] pairs, and FlashRAG keeps parallel lists.
type hotpotContext []hotpotParagraph

type hotpotParagraph struct {
	search.Document
	sentences records.Texts // nil unless the row splits the text
}

func joinParagraph(title records.Text, sentences records.Texts) hotpotParagraph {
	return hotpotParagraph{newParagraph(string(title), joinSentences(sentences)), sentences}
}

var errContext = errors.New(`"context" should be a list of [title, sentences] pairs, or "title" and "sentences" lists of one length`)

func (c *hotpotContext) UnmarshalJSON(raw []byte) error {
	if raw[0] == '{' {
		return c.readColumns(raw)
	}
	if texts := (records.Texts{}); json.Unmarshal(raw, &texts) == nil { // a table's column of plain text
		for _, text := range distinct(texts) {
			*c = append(*c, hotpotParagraph{Document: newParagraph("", text)})
		}
		return nil
	}
	if rows := []passage.Row{}; json.Unmarshal(raw, &rows) == nil {
		for _, row := range rows {
			read, err := row.Read()
			if err != nil {
				return errContext
			}
			*c = append(*c, hotpotParagraph{Document: newParagraph(read.Title, read.Text)})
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
		*c = append(*c, joinParagraph(pair[0][0], pair[1]))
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
		*c = append(*c, joinParagraph(title, sentences[i]))
	}
	return nil
}

func (c hotpotContext) documents() (documents []search.Document) {
	for _, paragraph := range c {
		documents = append(documents, paragraph.Document)
	}
	return documents
}

// named returns the paragraphs that the facts name, in the facts' order.
func (c hotpotContext) named(facts supportingFacts) []search.Document {
	var paragraphs []search.Document
	for _, fact := range facts {
		for _, paragraph := range c {
			if paragraph.Title == fact.title {
				paragraphs = append(paragraphs, paragraph.Document)
			}
		}
	}
	return paragraphs
}

// sentences returns those that the facts name, by title. HotpotQA has a few numbers that name none.
func (c hotpotContext) sentences(facts supportingFacts) map[string][]string {
	named := map[string][]string{}
	for _, fact := range facts {
		number, err := strconv.Atoi(fact.sentence)
		for _, paragraph := range c {
			if err == nil && paragraph.Title == fact.title && number >= 0 && number < len(paragraph.sentences) {
				named[fact.title] = append(named[fact.title], strings.TrimSpace(string(paragraph.sentences[number])))
			}
		}
	}
	return named
}

// lacks counts the distinct titles that the facts name and no paragraph has.
func (c hotpotContext) lacks(facts supportingFacts) int {
	missing := map[string]bool{}
	for _, fact := range facts {
		if !isBlank(fact.title) && !c.has(func(title string) bool { return title == fact.title }) {
			missing[fact.title] = true
		}
	}
	return len(missing)
}

func (c hotpotContext) has(isTitle func(string) bool) bool {
	return slices.ContainsFunc(c, func(paragraph hotpotParagraph) bool { return isTitle(paragraph.Title) })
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

// supportingFacts name the sentences that an answer rests on.
type supportingFacts []fact

type fact struct {
	title    string
	sentence string // its number from 0, if the row gives one
}

var errFacts = errors.New(`"supporting_facts" should be a list of [title, sentence number] pairs, or have a "title" list`)

func (s *supportingFacts) UnmarshalJSON(raw []byte) error {
	if raw[0] == '{' {
		return s.readColumns(raw)
	}
	var pairs [][]records.Text
	if json.Unmarshal(raw, &pairs) != nil {
		return errFacts
	}
	for _, pair := range pairs {
		if len(pair) != 2 {
			return errFacts
		}
		*s = append(*s, fact{string(pair[0]), string(pair[1])})
	}
	return nil
}

func (s *supportingFacts) readColumns(raw []byte) error {
	var columns struct {
		Titles    []records.Text        `json:"title"`
		Sentences loose[[]records.Text] `json:"sent_id"`
	}
	if json.Unmarshal(raw, &columns) != nil {
		return errFacts
	}
	*s = make(supportingFacts, len(columns.Titles))
	for i, title := range columns.Titles {
		(*s)[i].title = string(title)
		if i < len(columns.Sentences.value) {
			(*s)[i].sentence = string(columns.Sentences.value[i])
		}
	}
	return nil
}
