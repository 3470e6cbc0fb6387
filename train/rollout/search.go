package rollout

import (
	"context"
	"fmt"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
)

type seedKey struct{}

// SearchSeed gives a searcher that draws random numbers the seed of the turn that is searching.
func SearchSeed(ctx context.Context) lm.Seed {
	seed, _ := ctx.Value(seedKey{}).(lm.Seed)
	return seed
}

func (e *Env) search(ctx context.Context, t *Turn, query string) error {
	hits, err := e.Searcher.Search(context.WithValue(ctx, seedKey{}, t.Seed), query, e.Top)
	if err != nil {
		return fmt.Errorf("searching for %q: %w", query, err)
	}
	return e.list(t, query, hits)
}

// list shows the results of a search.
func (e *Env) list(t *Turn, query string, hits []search.Hit) error {
	snippets := slices.Clone(hits)
	for i := range snippets {
		snippets[i].Text = snippetFor(query, hits[i].Text, e.SnippetBytes)
	}
	err := e.observe(t, snippets)
	t.Uncut = hits[:len(t.Hits)]
	return err
}
