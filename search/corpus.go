package search

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/forage/forage/internal/records"
)

// ReadCorpus streams the documents of corpus files, in order. A row has either
// "text" and perhaps "title", or "contents" with the title on its first line.
// A row with no "id" or "_id" gets its position among all the rows, from 0.
// The sequence ends at the first error, which names the file and line.
func ReadCorpus(paths ...string) iter.Seq2[Document, error] {
	return func(yield func(Document, error) bool) {
		position := 0
		for _, path := range paths {
			first := position
			err := records.Read(path, func(row corpusRow, _ int) error {
				document, err := row.document(position)
				if err != nil {
					return err
				}
				position++
				if !yield(document, nil) {
					return errStopped
				}
				return nil
			})
			if err == nil && position == first {
				err = fmt.Errorf("%s:1: the file holds no documents", path)
			}
			if err != nil {
				if !errors.Is(err, errStopped) {
					yield(Document{}, err)
				}
				return
			}
		}
	}
}

var errStopped = errors.New("the caller wants no more documents")

type corpusRow struct {
	ID       records.Text `json:"id"`
	BEIRID   records.Text `json:"_id"`
	Title    records.Text `json:"title"`
	Text     *string      `json:"text"`
	Contents *string      `json:"contents"`
	Question any          `json:"question"`
}

func (r corpusRow) document(position int) (Document, error) {
	document := Document{
		ID:    cmp.Or(string(r.ID), string(r.BEIRID), strconv.Itoa(position)),
		Title: string(r.Title),
	}
	switch {
	case r.Text != nil && (*r.Text != "" || r.Contents == nil):
		document.Text = *r.Text
	case r.Contents != nil:
		document.Title, document.Text = splitContents(*r.Contents, document.Title)
	case r.Question != nil:
		return Document{}, errors.New(`this is a question file, not a corpus: a document needs "contents" or "text"`)
	default:
		return Document{}, errors.New(`a document needs "contents" or "text"`)
	}
	return document, nil
}

// splitContents takes the title off the first line of contents. If there is only
// one line, or the row states another title, all of contents is text.
func splitContents(contents, statedTitle string) (title, text string) {
	title, text, found := strings.Cut(contents, "\n")
	title = strings.TrimSpace(title)
	if len(title) >= 2 && title[0] == '"' && title[len(title)-1] == '"' {
		title = title[1 : len(title)-1]
	}
	if !found || statedTitle != "" && statedTitle != title {
		return statedTitle, contents
	}
	return title, text
}
