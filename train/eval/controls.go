package eval

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
)

// Empty is a control: a library in which nothing is found.
type Empty struct{}

// Search implements [search.Searcher].
func (Empty) Search(context.Context, string, int) ([]search.Hit, error) { return nil, nil }

// Len implements [search.Library].
func (Empty) Len() int { return 0 }

// Document implements [search.Library].
func (Empty) Document(int) (search.Document, error) {
	return search.Document{}, errors.New("the library is empty")
}

// Titled implements [search.Library].
func (Empty) Titled(context.Context, string) ([]search.Document, error) { return nil, nil }

// Random is a control: a library whose hits are drawn at random, the same for the same query.
type Random struct {
	search.Library
	Seed lm.Seed
}

// Search implements [search.Searcher].
func (r Random) Search(_ context.Context, query string, top int) (hits []search.Hit, err error) {
	random := rand.New(rand.NewPCG(uint64(r.Seed.Derive(query)), 0))
	var drawn []int
	for len(drawn) < min(top, r.Len()) {
		position := random.IntN(r.Len())
		if slices.Contains(drawn, position) {
			continue
		}
		drawn = append(drawn, position)
		document, err := r.Document(position)
		if err != nil {
			return nil, err
		}
		hits = append(hits, search.Hit{Document: document})
	}
	return hits, nil
}
