package search

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/records"
)

// CorpusOptions may all be left out.
type CorpusOptions struct {
	Progress func(bytes int)   // is told of the bytes read from disk
	Skipped  func(path string) // is told of each file in a folder that is not text
	// Paragraphs gives the documents inside a question file. Without it, such a file is refused.
	Paragraphs func(path string) ([]Document, error)
	Note       func(path, text string)                // is told of the layout that a table with no header was taken to have
	BadRow     func(path string, line int, err error) // is told of each row that cannot be used, and the read goes on
}

// ReadCorpus streams the documents of files, and of folders of text and Markdown, in order. A row has
// either "text" and perhaps "title", or "contents" with the title on its first line. A row with no id
// gets its position among all the documents, from 0. The sequence ends at the first error, which names
// the file and line.
func ReadCorpus(o CorpusOptions, paths ...string) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		r := corpusReader{CorpusOptions: o, yield: yield, titles: map[string]bool{}}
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
	titles   map[string]bool // of prose
}

func (r *corpusReader) give(documents ...Document) error {
	for _, document := range documents {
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
	first := r.position
	isNested := sync.OnceValue(func() bool { return r.Paragraphs != nil && info.Mode().IsRegular() && nestsQuestions(path) })
	switch {
	case info.IsDir():
		err = r.readFolder(path)
	case isProse(path) && !startsWithARow(path):
		err = r.readProse(path, filepath.Base(path))
	default:
		err = r.readRows(path, isNested)
	}
	switch {
	case r.position > first:
		return err
	case r.Paragraphs != nil && errors.Is(err, errQuestions) || isNested():
		return r.readParagraphs(path)
	case err != nil:
		return err
	case info.IsDir():
		return fmt.Errorf("%s holds no text in .txt or .md files: name other corpus files one by one", path)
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
	o := records.Options{Headerless: true, Progress: r.Progress}
	if r.Note != nil {
		o.Note = func(text string) { r.Note(path, text) }
	}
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

func isProse(path string) bool {
	return slices.Contains([]string{".txt", ".md", ".markdown"}, strings.ToLower(filepath.Ext(path)))
}

// startsWithARow tells a corpus that is named .txt from prose. Markdown's tables are prose.
func startsWithARow(path string) (isRow bool) {
	if strings.EqualFold(filepath.Ext(path), ".txt") {
		_ = records.Read(path, func(row corpusRow, _ int) error { // prose is no fault
			isRow = row.Text != nil || row.Contents != nil || row.Question != nil
			return errStopped
		})
	}
	return isRow
}

// readFolder names each file from the folder's own name on.
func (r *corpusReader) readFolder(dir string) error {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, name)
		isHidden := name != "." && strings.HasPrefix(filepath.Base(name), ".")
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case isHidden && entry.IsDir():
			return fs.SkipDir
		case isHidden || entry.IsDir():
		case isProse(name):
			return r.readProse(path, filepath.Join(filepath.Base(absolute), name))
		case r.Skipped != nil:
			r.Skipped(path)
		}
		return nil
	})
}

// readProse gives a file's passages one title, by which they are joined again. If that is taken, it is the whole path.
func (r *corpusReader) readProse(path, name string) error {
	text, err := records.ReadText(path, r.Progress)
	if err != nil {
		return err
	}
	name = strings.ToValidUTF8(name, "\uFFFD")
	title := strings.TrimSuffix(name, filepath.Ext(name))
	if r.titles[title] {
		name = strings.ToValidUTF8(filepath.Clean(path), "\uFFFD")
		title = name
	}
	r.titles[title] = true
	for i, text := range passage.Cut(text) {
		if err := r.give(Document{ID: fmt.Sprintf("%s#%d", name, i+1), Title: title, Text: text}); err != nil {
			return err
		}
	}
	return nil
}
