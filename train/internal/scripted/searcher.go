package scripted

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/forage/forage/search"
)

// A Searcher gives the same result for every query.
type Searcher struct {
	Hits []search.Hit
	Err  error

	mu      sync.Mutex
	Queries []string
}

// Finds returns a searcher that finds these passages, under the titles A, B and so on.
func Finds(passages ...string) *Searcher {
	s := &Searcher{}
	for i, text := range passages {
		name := string(rune('A' + i))
		s.Hits = append(s.Hits, search.Hit{Document: search.Document{ID: name, Title: name, Text: text}})
	}
	return s
}

// Search implements search.Searcher.
func (s *Searcher) Search(_ context.Context, query string, top int) ([]search.Hit, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Queries = append(s.Queries, query)
	return slices.Clone(s.Hits[:min(top, len(s.Hits))]), s.Err
}

// A Shelf finds, in order, the passages whose title is a word of the query.
type Shelf []search.Document

// Search implements search.Searcher.
func (s Shelf) Search(_ context.Context, query string, top int) (hits []search.Hit, _ error) {
	for _, word := range strings.Fields(query) {
		for _, document := range s {
			if document.Title == word {
				hits = append(hits, search.Hit{Document: document})
			}
		}
	}
	return hits[:min(top, len(hits))], nil
}

// Len implements search.Library.
func (s Shelf) Len() int { return len(s) }

// Document implements search.Library.
func (s Shelf) Document(position int) (search.Document, error) { return s[position], nil }

// Titled implements search.Library.
func (s Shelf) Titled(_ context.Context, title string) ([]search.Document, error) {
	return slices.DeleteFunc(slices.Clone(s), func(d search.Document) bool { return d.Title != title || title == "" }), nil
}
