package audit

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/internal/coverage"
	"github.com/forage/forage/train/reward"
)

// Coverage counts the questions for which an index holds what they need.
type Coverage struct {
	Gold       int `json:"holds_gold_documents"` // all of them, as recall counts them
	GoldTitles int `json:"holds_gold_titles"`    // whatever the passages under them hold
	Answer     int `json:"holds_answer"`         // in a passage that the question and the answer together find
	FirstTry   int `json:"question_finds_answer"`
	// Unfolded counts those with a word that the index more often spells with other accents or apostrophes.
	Unfolded int `json:"helped_by_folding,omitempty"`
}

// Cover fills the Coverage, and calls done after each question. A question alone is searched for top hits.
func (r *Report) Cover(ctx context.Context, searcher search.Searcher, top int, done func()) error {
	unfolded, err := r.helpedByFolding(ctx, searcher)
	if err != nil {
		return err
	}
	r.Coverage = &Coverage{Unfolded: unfolded}
	var mu sync.Mutex
	tally := func(count *int, holds bool) {
		mu.Lock()
		defer mu.Unlock()
		if holds {
			*count++
		}
	}
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(256) // enough to fill a remote retriever's batches
	for _, q := range r.questions {
		if ctx.Err() != nil {
			workers.Go(ctx.Err)
			break
		}
		workers.Go(func() error {
			defer done()
			gold, err := coverage.Of(ctx, searcher, q)
			if err != nil {
				return err
			}
			first, err := searcher.Search(ctx, q.Text, top)
			if err != nil {
				return err
			}
			told, err := searcher.Search(ctx, coverage.Opening(q.Answers[0])+" "+coverage.Opening(q.Text), coverage.Depth)
			tally(&r.Coverage.Gold, gold.Sought > 0 && gold.Held == gold.Sought)
			tally(&r.Coverage.GoldTitles, gold.Sought > 0 && gold.Titled == gold.Sought)
			isFoundAtOnce := reward.Mentions(first, q.Answers...)
			tally(&r.Coverage.FirstTry, isFoundAtOnce)
			tally(&r.Coverage.Answer, isFoundAtOnce || reward.Mentions(told, q.Answers...))
			return err
		})
	}
	return workers.Wait()
}

func (r *Report) helpedByFolding(ctx context.Context, searcher search.Searcher) (int, error) {
	index, canTell := searcher.(interface {
		HelpedByFolding(ctx context.Context, queries []string) (int, error)
	})
	if !canTell {
		return 0, nil
	}
	var queries []string
	for _, q := range r.questions {
		queries = append(queries, q.Text)
	}
	return index.HelpedByFolding(ctx, queries)
}
