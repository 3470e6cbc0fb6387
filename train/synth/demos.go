// Package synth makes training data.
package synth

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A Reason says why an item was dropped. It is empty for one that is kept.
type Reason string

// The reasons for which a question gives no demonstration.
const (
	NoEvidence       Reason = "no_gold_documents"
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
		if !slices.ContainsFunc(hits, func(hit search.Hit) bool { return isSame(hit.Document, *hop.Gold) }) {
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

var earlierAnswer = regexp.MustCompile(`#\d+`)

// hopsOf returns hops whose questions stand alone. MuSiQue writes "#1 >> spouse" for the
// spouse of the first hop's answer.
func hopsOf(q dataset.Question) []dataset.Hop {
	hops := slices.Clone(q.Hops)
	for i := range hops {
		text := earlierAnswer.ReplaceAllStringFunc(hops[i].Question, func(reference string) string {
			if n, _ := strconv.Atoi(reference[1:]); n >= 1 && n <= i {
				return hops[n-1].Answer
			}
			return reference
		})
		hops[i].Question = strings.Join(strings.Fields(strings.ReplaceAll(text, ">>", " ")), " ")
	}
	for i := 0; len(q.Hops) == 0 && i < len(q.Gold); i++ {
		hops = append(hops, dataset.Hop{Question: q.Gold[i].Title, Gold: &q.Gold[i]})
	}
	return hops
}

// isSame matches by id, or by wording when the index was built from another file.
func isSame(a, b search.Document) bool {
	return a.ID == b.ID || reward.Normalize(a.Title) == reward.Normalize(b.Title) && reward.Normalize(a.Text) == reward.Normalize(b.Text)
}
