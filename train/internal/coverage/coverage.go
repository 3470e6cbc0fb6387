// Package coverage finds out how many of some questions' gold paragraphs a corpus holds.
package coverage

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
)

// Depth is that of a search for what is known.
const Depth = 20

// A Count is of gold paragraphs.
type Count struct {
	Sought int
	Held   int // in a passage that would count towards recall
	Titled int // those, and the others whose title a passage has
}

// Add takes another count in.
func (c *Count) Add(other Count) {
	c.Sought += other.Sought
	c.Held += other.Held
	c.Titled += other.Titled
}

// Of counts one question's gold paragraphs.
func Of(ctx context.Context, searcher search.Searcher, q dataset.Question) (Count, error) {
	count := Count{Sought: len(q.Gold)}
	for _, gold := range q.Gold {
		hits, err := candidates(ctx, searcher, gold)
		if err != nil {
			return Count{}, err
		}
		sharesTitle := func(hit search.Hit) bool { return reward.Normalize(hit.Title) == reward.Normalize(gold.Title) }
		if reward.HoldsEvidence(hits, q, gold) {
			count.Held++
			count.Titled++
		} else if gold.Title != "" && slices.ContainsFunc(hits, sharesTitle) {
			count.Titled++
		}
	}
	return count, nil
}

// Sample counts those of up to 100 questions, spread evenly over all that have any.
func Sample(ctx context.Context, searcher search.Searcher, questions []dataset.Question) (total Count, _ error) {
	var withGold []*dataset.Question
	for i := range questions {
		if len(questions[i].Gold) > 0 {
			withGold = append(withGold, &questions[i])
		}
	}
	counts := make([]Count, min(len(withGold), 100))
	looking := progress.Start("Looking for gold paragraphs", len(counts), "questions")
	defer looking.End()
	workers, ctx := errgroup.WithContext(ctx)
	for i := range counts {
		workers.Go(func() (err error) {
			defer looking.Done()
			counts[i], err = Of(ctx, searcher, *withGold[i*len(withGold)/len(counts)])
			return err
		})
	}
	if err := workers.Wait(); err != nil {
		return Count{}, err
	}
	for _, count := range counts {
		total.Add(count)
	}
	return total, nil
}

// candidates looks a document up by its title if it can, which is much faster than a long query.
func candidates(ctx context.Context, searcher search.Searcher, gold search.Document) (hits []search.Hit, err error) {
	if library, isLibrary := searcher.(search.Library); isLibrary {
		titled, err := library.Titled(ctx, gold.Title)
		for _, document := range titled {
			hits = append(hits, search.Hit{Document: document})
		}
		if err != nil || hits != nil {
			return hits, err
		}
	}
	return searcher.Search(ctx, Opening(gold.Title+" "+gold.Text), Depth)
}

// Opening returns as much of a text as suits a query.
func Opening(text string) string { return strings.ToValidUTF8(text[:min(len(text), 400)], "") }
