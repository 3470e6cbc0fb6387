// Package dataset reads question files, in the layouts that docs/data.md lists.
package dataset

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
)

// A File is the content of one question file.
type File struct {
	Path string
	// Format is "musique", "hotpotqa", "2wiki", "flashrag", "search-r1", "verl", "stepsearch",
	// "browsecomp-plus", "cofca", "squad", "plain" where no row shows any of these, or "mixed" where the rows show several.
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

	GoldSentences map[string][]string // the supporting sentences, by their paragraph's title, where the row names them

	Prompt       []Message                  // verl's, with its author's instructions
	Source       string                     // verl's data_source
	MissingGold  int                        // paragraphs that the row relies on, but does not hold
	Unanswerable bool                       // by the row's own word
	Extra        map[string]json.RawMessage // the fields that no format uses
}

// A Message is one of a row's own prompt.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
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
	return ReadWith(context.Background(), Options{BadRow: badRow}, path)
}

// Options may all be left out.
type Options struct {
	Columns  Columns
	BadRow   func(line int, err error) // as for ReadAround
	Note     func(text string)         // is told of a layout that was taken, and of a column that was passed over
	Progress func(bytes int)
}

// ReadWith reads the shards of one data set, of which there may be just one, as one file. That has the first one's path,
// and its lines are counted on through all of them. An error names the shard and its own line.
func ReadWith(ctx context.Context, o Options, paths ...string) (_ *File, err error) {
	if len(paths) == 0 {
		return nil, ErrEmpty
	}
	r := reader{Options: o, file: &File{Path: paths[0], Format: formatPlain}}
	for i := 0; i < len(paths) && err == nil; i++ {
		err = r.read(ctx, paths[i])
	}
	r.file.Paragraphs = r.paragraphs.documents
	if err == nil && len(r.file.Questions) == 0 {
		err = &records.Error{Path: paths[0], Line: 1, Err: ErrEmpty}
	}
	if err != nil && o.BadRow == nil {
		return nil, err
	}
	return r.file, err
}

type reader struct {
	Options
	file       *File
	paragraphs pool
	lastLine   int
}

func (r *reader) read(ctx context.Context, path string) error {
	before := r.lastLine
	o := records.Options{
		Context: ctx, AllColumns: true, Named: []string{r.Columns.Question, r.Columns.Answer}, Headerless: true,
		Note: r.Note, Progress: r.Progress,
	}
	if r.BadRow != nil {
		o.BadRow = func(line int, err error) {
			r.lastLine = before + line
			r.BadRow(r.lastLine, err)
		}
	}
	return records.ReadWith(path, o, func(record row, line int) error {
		r.lastLine = before + line
		err := r.add(record)
		if err == nil || !isBlank(record.Question) {
			return err
		}
		if nested := nestedRows(record.raw, nil); nested != nil {
			return r.addNested(ctx, nested)
		}
		if line == 1 && isMRQAHeader(record.raw) {
			return nil
		}
		return err
	})
}

func (r *reader) add(row row) error {
	question, err := row.question(r.Columns, len(r.file.Questions), r.lastLine)
	if err != nil {
		return err
	}
	question.Paragraphs = r.paragraphs.add(row.paragraphs()...)
	r.file.Questions = append(r.file.Questions, question)
	r.file.Format = combineFormats(r.file.Format, row.format())
	return nil
}

func (r *reader) addNested(ctx context.Context, rows []json.RawMessage) error {
	for i, raw := range rows {
		if err := ctx.Err(); err != nil {
			return records.Fatal(err)
		}
		var inner row
		err := records.Decode(raw, &inner)
		if err == nil {
			err = r.add(inner)
		}
		if err == nil {
			continue
		}
		err = fmt.Errorf("question %d: %w", i+1, err)
		if r.BadRow == nil {
			return err
		}
		r.BadRow(r.lastLine, err)
	}
	return nil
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
