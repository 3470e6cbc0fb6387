// Package search defines what a retriever is to the rest of Forage.
package search

import "context"

// A Document is one passage of a corpus.
type Document struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	Text  string `json:"text"`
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

// A Library is a Searcher whose corpus can also be read directly.
type Library interface {
	Searcher
	Len() int
	// Document returns the passage at a position in the corpus, from 0.
	Document(position int) (Document, error)
	// Titled returns the passages with exactly this title, in order. None has the empty title.
	Titled(ctx context.Context, title string) ([]Document, error)
}
