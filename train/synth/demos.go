// Package synth makes training data.
package synth

import (
	"context"
	"fmt"
	"slices"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// The reasons for which a question gives no demonstration.
const (
	TooManyHops      Reason = "more_hops_than_turns"
	EvidenceNotFound Reason = "gold_document_not_retrieved"
)

// Demonstrate writes an episode that reaches a question's gold evidence by real searches,
// one a hop, within the protocol's turns and passages. No model is involved: the queries
// are the question's decomposition, or failing that the titles of its gold documents.
func Demonstrate(ctx context.Context, q dataset.Question, searcher search.Searcher, p rollout.Protocol) (rollout.Demonstration, Reason, error) {
	d, hops := rollout.Demonstration{ID: records.Text(q.ID), Question: q.Text}, hopsOf(q)
	switch {
	case len(hops) == 0 || slices.ContainsFunc(hops, func(hop dataset.Hop) bool { return hop.Gold == nil }):
		return d, NoEvidence, nil
	case len(hops) > p.Turns:
		return d, TooManyHops, nil
	}
	learned := ""
	for _, hop := range hops {
		hits, err := searcher.Search(ctx, hop.Question, p.Top)
		if err != nil {
			return d, "", err
		}
		if !reward.Holds(hits, *hop.Gold) {
			return d, EvidenceNotFound, nil
		}
		d.Turns = append(d.Turns, rollout.Move{Action: fmt.Sprintf("<think>%sI need to search.</think>\n<search>%s</search>", learned, hop.Question), Hits: hits})
		if hop.Answer != "" {
			learned = fmt.Sprintf("That gives %s. ", hop.Answer)
		}
	}
	d.Turns = append(d.Turns, rollout.Move{Action: fmt.Sprintf("<think>%sI can answer.</think>\n<answer>%s</answer>", learned, q.Answers[0])})
	return d, "", nil
}

// Demonstrations is Demonstrate for every task.
func (p Pipeline) Demonstrations(ctx context.Context, tasks []*rollout.Task, searcher search.Searcher) (Yield[rollout.Demonstration], error) {
	return follow(ctx, p, tasks, nil, func(ctx context.Context, t *trail[rollout.Demonstration]) error {
		d, reason, err := Demonstrate(ctx, t.Question, searcher, p.Protocol)
		if reason == "" {
			t.kept = append(t.kept, d)
		} else {
			t.drop(reason, nil, "")
		}
		return err
	})
}

// hopsOf falls back on a hop for each gold document.
func hopsOf(q dataset.Question) []dataset.Hop {
	hops := q.FilledHops()
	for i := 0; len(q.Hops) == 0 && i < len(q.Gold); i++ {
		hops = append(hops, dataset.Hop{Question: q.Gold[i].Title, Gold: &q.Gold[i]})
	}
	return hops
}
