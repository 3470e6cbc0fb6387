// Package dataset reads question files: MuSiQue, HotpotQA, 2WikiMultiHopQA,
// FlashRAG's versions of them, StepSearch's, and plain rows of a question and its answers.
package dataset

import (
	"fmt"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
)

// A File is the content of one question file.
type File struct {
	Path string
	// Format is "musique", "hotpotqa", "2wiki", "flashrag", "stepsearch", "plain" where
	// no row shows any of these, or "mixed" where the rows show several.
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
func Read(path string) (*File, error) {
	file := &File{Path: path, Format: formatPlain}
	var paragraphs pool
	err := records.Read(path, func(row row, line int) error {
		question, err := row.question(len(file.Questions), line)
		if err != nil {
			return err
		}
		question.Paragraphs = paragraphs.add(row.paragraphs()...)
		file.Questions = append(file.Questions, question)
		file.Format = combineFormats(file.Format, row.format())
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(file.Questions) == 0 {
		return nil, fmt.Errorf("%s:1: the file holds no questions", path)
	}
	file.Paragraphs = paragraphs.documents
	return file, nil
}

// Paragraphs returns the distinct paragraphs of files, in order of first
// appearance.
func Paragraphs(files ...*File) []search.Document {
	var paragraphs pool
	for _, file := range files {
		paragraphs.add(file.Paragraphs...)
	}
	return paragraphs.documents
}
