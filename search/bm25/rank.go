package bm25

import (
	"context"
	"maps"
	"math"
	"slices"
	"sort"

	segment "github.com/blevesearch/scorch_segment_api/v2"
	zap "github.com/blevesearch/zapx/v17"
)

// Anserini's defaults, which the published Lucene baselines use.
const (
	k1 = 0.9
	b  = 0.4
)

type match struct {
	position uint64
	score    float64
}

// rank returns the top matches, best first. It walks the postings of all the
// query's terms side by side, scoring one document at a time, so it needs no
// table of scores as long as the corpus.
func (x *Index) rank(ctx context.Context, query string, top int) ([]match, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	cursors, err := x.cursors(query)
	if err != nil {
		return nil, err
	}
	averageLength := float64(x.manifest.Terms) / float64(x.manifest.Documents)
	position := exhausted
	for _, c := range cursors {
		position = min(position, c.position)
	}
	var best []match
	for scored := 1; position != exhausted; scored++ {
		if scored%4096 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		score, next := 0.0, exhausted
		for i := range cursors {
			c := &cursors[i]
			if c.position == position {
				score += c.score(averageLength)
				if err := c.advance(); err != nil {
					return nil, err
				}
			}
			next = min(next, c.position)
		}
		best = keepBest(best, match{position, score}, top)
		position = next
	}
	return best, nil
}

// keepBest puts m behind its equals, which came earlier in the corpus.
func keepBest(best []match, m match, top int) []match {
	if len(best) == top {
		if m.score <= best[top-1].score {
			return best
		}
		best = best[:top-1]
	}
	place := sort.Search(len(best), func(i int) bool { return best[i].score < m.score })
	return slices.Insert(best, place, m)
}

// cursors returns a cursor for each distinct term of the query that the corpus
// has. They are sorted by term, so rounding does not depend on word order.
func (x *Index) cursors(query string) ([]cursor, error) {
	dictionary, err := x.segment.Dictionary(termsField)
	if err != nil {
		return nil, err
	}
	repeats := map[string]float64{}
	for _, token := range english.Analyze(analyzable(query)) {
		repeats[string(token.Term)]++
	}
	cursors := make([]cursor, 0, len(repeats))
	for _, term := range slices.Sorted(maps.Keys(repeats)) {
		list, err := dictionary.PostingsList([]byte(term), nil, nil)
		if err != nil {
			return nil, err
		}
		with := float64(list.Count())
		if with == 0 {
			continue
		}
		without := float64(x.manifest.Documents) - with
		const frequencies, lengths, locations = true, true, false
		c := cursor{
			postings: list.Iterator(frequencies, lengths, locations, nil),
			weight:   repeats[term] * math.Log(1+(without+0.5)/(with+0.5)),
		}
		if err := c.advance(); err != nil {
			return nil, err
		}
		cursors = append(cursors, c)
	}
	return cursors, nil
}

// exhausted is the position of a cursor that has passed its last document.
const exhausted uint64 = math.MaxUint64

// A cursor stands on one of the documents that contain a term.
type cursor struct {
	postings segment.PostingsIterator
	weight   float64 // inverse document frequency, times the term's count in the query

	position          uint64
	frequency, length float64
}

func (c *cursor) advance() error {
	posting, err := c.postings.Next()
	if err != nil || posting == nil {
		c.position = exhausted
		return err
	}
	c.position = posting.Number()
	c.frequency = float64(posting.Frequency())
	c.length = float64(posting.(*zap.Posting).NormUint64()) // Norm would round it
	return nil
}

func (c *cursor) score(averageLength float64) float64 {
	return c.weight * c.frequency / (c.frequency + k1*(1-b+b*c.length/averageLength))
}
