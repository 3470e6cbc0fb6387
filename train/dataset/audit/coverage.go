package audit

import (
	"context"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
)

// Coverage counts the questions for which an index holds what they need.
type Coverage struct {
	Gold       int `json:"holds_gold_documents"` // all of them
	GoldTitles int `json:"holds_gold_titles"`    // in passages that may be cut another way
	Answer     int `json:"holds_answer"`         // in a passage that the question and the answer together find
	FirstTry   int `json:"question_finds_answer"`
	// Unfolded counts those with a word that the index more often spells with other accents or apostrophes.
	Unfolded int `json:"helped_by_folding,omitempty"`
}

const depth = 20 // of a search for what is known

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
		workers.Go(func() error {
			defer done()
			gold, titles, err := findGold(ctx, searcher, q)
			if err != nil {
				return err
			}
			first, err := searcher.Search(ctx, q.Text, top)
			if err != nil {
				return err
			}
			told, err := searcher.Search(ctx, opening(q.Answers[0])+" "+opening(q.Text), depth)
			tally(&r.Coverage.Gold, gold)
			tally(&r.Coverage.GoldTitles, titles)
			tally(&r.Coverage.FirstTry, reward.Mentions(first, q.Answers...))
			tally(&r.Coverage.Answer, reward.Mentions(slices.Concat(first, told), q.Answers...))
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

func findGold(ctx context.Context, searcher search.Searcher, q dataset.Question) (hasAll, hasTitles bool, err error) {
	hasAll, hasTitles = len(q.Gold) > 0, len(q.Gold) > 0
	for _, gold := range q.Gold {
		hits, err := candidates(ctx, searcher, gold)
		if err != nil {
			return false, false, err
		}
		isHeld := reward.Holds(hits, gold)
		sharesTitle := func(hit search.Hit) bool { return reward.Normalize(hit.Title) == reward.Normalize(gold.Title) }
		isTitled := gold.Title != "" && slices.ContainsFunc(hits, sharesTitle)
		hasAll = hasAll && isHeld
		hasTitles = hasTitles && (isHeld || isTitled)
	}
	return hasAll, hasTitles, nil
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
	return searcher.Search(ctx, opening(gold.Title+" "+gold.Text), depth)
}

func opening(text string) string { return strings.ToValidUTF8(text[:min(len(text), 400)], "") }
