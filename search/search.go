// Package search defines what a retriever is to the rest of Forage.
package search

import (
	"context"
	"fmt"
	"runtime"
)

// A Document is one passage of a corpus.
type Document struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	Text  string `json:"text"`
	// BareTitle is for a row whose "contents" has the title with no quotes. Search-R1 shows and encodes a title as it is written.
	BareTitle bool `json:"bare_title,omitempty"`
	// Source names the file that the passage was cut from, as its id does before the last "#". A corpus's row has none.
	Source string `json:"source,omitempty"`
}

// A Hit is a document found by a query. A higher score is a better match.
type Hit struct {
	Document
	Score float64 `json:"score"`
}

// A Searcher returns the best top documents for a query, best first. A query is
// words, never syntax, and one that matches nothing gives no hits and no error.
// Searchers are safe for concurrent use.
type Searcher interface {
	Search(ctx context.Context, query string, top int) ([]Hit, error)
}

// maxQueryBytes is the length of the longest query.
const maxQueryBytes = 256 << 10

// Check refuses what no Searcher takes.
func Check(query string, top int) error {
	switch {
	case top < 1:
		return fmt.Errorf("a search must ask for at least 1 document, not %d", top)
	case len(query) > maxQueryBytes:
		return fmt.Errorf("the query has %d bytes, and the limit is %d", len(query), maxQueryBytes)
	}
	return nil
}

// A Library is a Searcher whose corpus can also be read directly.
type Library interface {
	Searcher
	Len() int
	// Document returns the passage at a position in the corpus, from 0.
	Document(position int) (Document, error)
	// Titled returns the passages with exactly this title, in order. None has the empty title.
	Titled(ctx context.Context, title string) ([]Document, error)
}

// Snippets is a Searcher whose hits are extracts of pages, which no gold paragraph will ever equal.
type Snippets interface {
	Searcher
	ShowsSnippets()
}

// QueriesAtOnce returns how many searches are worth having under way: one for each core, or more if a searcher does them in batches.
func QueriesAtOnce(s Searcher) int {
	if batcher, isOne := s.(interface{ QueriesAtOnce() int }); isOne {
		return batcher.QueriesAtOnce()
	}
	return runtime.GOMAXPROCS(0)
}
