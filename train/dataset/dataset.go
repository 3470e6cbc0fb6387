// Package dataset reads question files, in the layouts that docs/data.md lists.
package dataset

import (
	"encoding/json"
	"errors"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
)

// A File is the content of one question file.
type File struct {
	Path string
	// Format is "musique", "hotpotqa", "2wiki", "flashrag", "search-r1", "verl", "stepsearch",
	// "browsecomp-plus", "cofca", "plain" where no row shows any of these, or "mixed" where the rows show several.
	Format    string
	Questions []Question
	// Paragraphs are the distinct paragraphs in the file, gold or not, in order
	// of first appearance. An id depends only on the title and text.
	Paragraphs []search.Document
}

// A Question is one row of a file.
type Question struct {
	ID      string // the row's own, or its position from 0; not always unique
	Text    string
	Answers []string          // at least one; aliases follow the main answer
	Gold    []search.Document // the supporting paragraphs that the row holds, if any
	Hops    []Hop
	Line    int // where the row starts

	Keys       [][]string        // StepSearch's reference queries, for each sub-question that has any
	Paragraphs []search.Document // all that the row holds, gold or not

	Source       string                     // verl's data_source
	MissingGold  int                        // paragraphs that the row relies on, but does not hold
	Unanswerable bool                       // by the row's own word
	Extra        map[string]json.RawMessage // the fields that no format uses
}

// A Hop is one step of MuSiQue's decomposition of a question.
type Hop struct {
	Question string // as written: "#1" stands for the first hop's answer
	Answer   string
	Gold     *search.Document // nil where the row lacks the paragraph
}

// Read reads a question file, recognising its format from its content. A row
// with missing or partial evidence is still a question. A row with no question
// or no answer is an error, which names the file and line.
func Read(path string) (*File, error) { return ReadAround(path, nil) }

// ErrEmpty is the cause for a file in which no row is a question.
var ErrEmpty = errors.New("the file holds no questions")

// ReadAround is Read that tells badRow of each row that it cannot use, and goes on. If a fault stops
// it, it returns what came before with the error.
func ReadAround(path string, badRow func(line int, err error)) (*File, error) {
	file := &File{Path: path, Format: formatPlain}
	var paragraphs pool
	err := records.ReadWith(path, records.Options{AllColumns: true, BadRow: badRow}, func(row row, line int) error {
		question, err := row.question(len(file.Questions), line)
		if err != nil {
			return err
		}
		question.Paragraphs = paragraphs.add(row.paragraphs()...)
		file.Questions = append(file.Questions, question)
		file.Format = combineFormats(file.Format, row.format())
		return nil
	})
	file.Paragraphs = paragraphs.documents
	if err == nil && len(file.Questions) == 0 {
		err = &records.Error{Path: path, Line: 1, Err: ErrEmpty}
	}
	if err != nil && badRow == nil {
		return nil, err
	}
	return file, err
}

// Paragraphs returns the distinct paragraphs of files, in order of first
// appearance.
func Paragraphs(files ...*File) []search.Document {
	var paragraphs pool
	for _, file := range files {
		for _, paragraph := range file.Paragraphs {
			paragraphs.add(paragraph)
		}
	}
	return paragraphs.documents
}
