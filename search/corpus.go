package search

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/records"
)

// CorpusOptions may all be left out.
type CorpusOptions struct {
	Progress func(bytes int)   // is told of the bytes read from disk
	Skipped  func(path string) // is told of each file in a folder that is no document
	// Paragraphs gives the documents inside a question file. Without it, such a file is refused.
	Paragraphs func(path string) ([]Document, error)
	Note       func(path, text string)                // is told of a headerless table's layout, and of parts that were left out
	BadRow     func(path string, line int, err error) // is told of each row that cannot be used, and the read goes on
	// BadFile is told of each document that cannot be read, by an error that names it, and the read goes on. Without it, that
	// error ends the read, except that a folder's broken HTML, reStructuredText and PDF files go to Skipped.
	BadFile func(err error)
}

// ReadCorpus streams the passages of files, and of folders of text, Markdown, HTML, reStructuredText and PDF, in order. A row has
// either "text" and perhaps "title", or "contents" with the title on its first line. A row with no id
// gets its position among all the documents, from 0. The sequence ends at the first error, which names
// the file and line.
func ReadCorpus(o CorpusOptions, paths ...string) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		r := corpusReader{CorpusOptions: o, yield: yield, names: map[string]bool{}, titles: map[string]bool{}}
		for _, path := range paths {
			err := r.read(path)
			if errors.Is(err, errStopped) {
				return
			}
			if err != nil {
				yield(Document{}, err)
				return
			}
		}
	}
}

var (
	errStopped   = records.Fatal(errors.New("the caller wants no more documents"))
	errQuestions = fmt.Errorf("this is a question file, not a corpus: %w", passage.ErrNoText)
)

type corpusReader struct {
	CorpusOptions
	yield    func(Document, error) bool
	position int

	names, titles map[string]bool // that documents have taken
	badFiles      int
}

func (r *corpusReader) give(passages ...Document) error {
	for _, document := range passages {
		r.position++
		if !r.yield(document, nil) {
			return errStopped
		}
	}
	return nil
}

func (r *corpusReader) read(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	first, badFiles := r.position, r.badFiles
	isNested := sync.OnceValue(func() bool { return r.Paragraphs != nil && info.Mode().IsRegular() && nestsQuestions(path) })
	switch {
	case info.IsDir():
		err = r.readFolder(path)
	case isDocument(path) && !startsWithARow(path):
		err = r.readDocument(path, filepath.Base(path), false)
	default:
		err = r.readRows(path, isNested)
	}
	switch {
	case r.position > first || r.badFiles > badFiles:
		return err
	case r.Paragraphs != nil && errors.Is(err, errQuestions) || isNested():
		return r.readParagraphs(path)
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s holds no text in .txt, .md, .html, .rst or .pdf files: name other corpus files one by one", path)
	}
	return fmt.Errorf("%s:1: the file holds no documents", path)
}

func (r *corpusReader) readParagraphs(path string) error {
	paragraphs, err := r.Paragraphs(path)
	if err != nil {
		return err
	}
	return r.give(paragraphs...)
}

type corpusRow struct {
	passage.Row
	Question any `json:"question"`
	Query    any `json:"query"`
	Prompt   any `json:"prompt"`
}

func (r *corpusReader) readRows(path string, isNested func() bool) error {
	o := records.Options{Headerless: true, Progress: r.Progress, Note: func(text string) { r.note(path, text) }}
	if r.BadRow != nil {
		o.BadRow = func(line int, err error) { r.BadRow(path, line, err) }
	}
	first := r.position
	return records.ReadWith(path, o, func(row corpusRow, _ int) error {
		read, err := row.Read()
		switch asks := row.Question != nil || row.Query != nil || row.Prompt != nil; {
		case err == nil:
			read.ID = cmp.Or(read.ID, strconv.Itoa(r.position))
			return r.give(Document(read))
		case r.position == first && (asks || isNested()):
			return records.Fatal(errQuestions)
		case asks:
			return errQuestions
		}
		return err
	})
}

// nestsQuestions tells a file of SQuAD's kind by its first record, or by the one after MRQA's header.
func nestsQuestions(path string) (does bool) {
	_ = records.Read(path, func(record json.RawMessage, line int) error { // the corpus's own read has said what is wrong
		does = bytes.Contains(record, []byte(`"qas"`))
		if !does && line == 1 && bytes.Contains(record, []byte(`"header"`)) {
			return nil
		}
		return errStopped
	})
	return does
}
