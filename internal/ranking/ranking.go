// Package ranking combines the ways in which an index's passages are ranked. It knows a passage only by its row.
package ranking

import (
	"context"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/forage/forage/internal/vectors"
)

// A Ranker returns the best rows for a query, best first. The caller must not change them. It is safe for concurrent use.
type Ranker func(ctx context.Context, query string, top int) ([]vectors.Match, error)

// Fuse is reciprocal rank fusion (Cormack, Clarke and Büttcher, 2009). Scores are not added, since theirs have no common scale.
func Fuse(rankers ...Ranker) Ranker {
	const depth, damping = 100, 60
	return func(ctx context.Context, query string, top int) ([]vectors.Match, error) {
		scores := map[int]float64{}
		for _, rank := range rankers {
			matches, err := rank(ctx, query, max(top, depth))
			if err != nil {
				return nil, err
			}
			for i, match := range matches {
				scores[match.Row] += 1 / float64(damping+i+1)
			}
		}
		var fused []vectors.Match
		for row, score := range scores {
			fused = append(fused, vectors.Match{Row: row, Score: score})
		}
		return best(fused, top), nil
	}
}

// A Scorer reads a query with each of some rows.
type Scorer func(ctx context.Context, query string, rows []int) ([]float32, error)

// Rerank orders at least so many candidates of a ranker by other scores.
func Rerank(first Ranker, candidates int, score Scorer) Ranker {
	return func(ctx context.Context, query string, top int) ([]vectors.Match, error) {
		found, err := first(ctx, query, max(top, candidates))
		if err != nil || len(found) == 0 {
			return nil, err
		}
		rows := make([]int, len(found))
		for i, match := range found {
			rows[i] = match.Row
		}
		scores, err := score(ctx, query, rows)
		if err != nil {
			return nil, err
		}
		rescored := make([]vectors.Match, len(rows))
		for i, row := range rows {
			rescored[i] = vectors.Match{Row: row, Score: float64(scores[i])}
		}
		return best(rescored, top), nil
	}
}

func best(matches []vectors.Match, top int) []vectors.Match {
	vectors.SortBestFirst(matches)
	return matches[:min(top, len(matches))]
}

// Cached keeps the results of so many recent queries, which may be none.
func Cached(rank Ranker, queries int) Ranker {
	if queries == 0 {
		return rank
	}
	type request struct {
		query string
		top   int
	}
	cache, _ := lru.New[request, []vectors.Match](queries) // which refuses only a size below 1
	return func(ctx context.Context, query string, top int) ([]vectors.Match, error) {
		if matches, isKnown := cache.Get(request{query, top}); isKnown {
			return matches, nil
		}
		matches, err := rank(ctx, query, top)
		if err == nil && len(query) <= 1024 && top <= 100 { // so that an entry has a bounded size
			cache.Add(request{query, top}, matches)
		}
		return matches, err
	}
}
