// Package synth makes training data.
package synth

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/template"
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

// spellsATag drops a question that could not stand inside an action.
const spellsATag Reason = "spells_a_tag"

var protocolTag = regexp.MustCompile(`</?(think|search|answer)>`)

// Demonstrate writes an episode that reaches a question's gold evidence by real searches,
// one a hop, within the protocol's turns and passages. No model is involved: the queries
// are the question's decomposition, or failing that the titles of its gold documents.
func Demonstrate(
	ctx context.Context, q dataset.Question, searcher search.Searcher, p rollout.Protocol,
) (rollout.Demonstration, Reason, error) {
	d := rollout.Demonstration{ID: records.Text(q.ID), Question: q.Text}
	if p.PromptFromData {
		d.Prompt = q.Prompt
	}
	hops := hopsOf(q)
	switch {
	case len(hops) == 0 || slices.ContainsFunc(hops, func(hop dataset.Hop) bool { return hop.Gold == nil }):
		return d, NoEvidence, nil
	case len(hops) > p.Turns || p.Offers(rollout.Open) && 2*len(hops) > p.Turns:
		return d, TooManyHops, nil
	}
	learned := ""
	for _, hop := range hops {
		hits, err := searcher.Search(ctx, hop.Question, p.Top)
		if err != nil {
			return d, "", err
		}
		place := slices.IndexFunc(hits, func(hit search.Hit) bool { return settles(hit, q, hop) })
		if place < 0 {
			return d, EvidenceNotFound, nil
		}
		action := fmt.Sprintf("<think>%sI need to search.</think>\n<search>%s</search>", learned, hop.Question)
		d.Turns = append(d.Turns, rollout.Move{Action: action, Hits: hits})
		if p.Offers(rollout.Open) {
			d.Turns = append(d.Turns, opening(hits, place, p))
		}
		if hop.Answer != "" {
			learned = fmt.Sprintf("That gives %s. ", hop.Answer)
		}
	}
	answer := fmt.Sprintf("<think>%sI can answer.</think>\n<answer>%s</answer>", learned, q.Answers[0])
	d.Turns = append(d.Turns, rollout.Move{Action: answer})
	return d, "", nil
}

// settles reports that a hit is a hop's gold paragraph, or stands for it and shows the answer that the demonstration will state.
func settles(hit search.Hit, q dataset.Question, hop dataset.Hop) bool {
	hits := []search.Hit{hit}
	showsAnswer := hop.Answer == "" || reward.Mentions(hits, hop.Answer)
	return reward.Holds(hits, *hop.Gold) || showsAnswer && reward.HoldsEvidence(hits, q, *hop.Gold)
}

// opening reads one of the hits, as a document of one page.
func opening(hits []search.Hit, i int, p rollout.Protocol) rollout.Move {
	page := hits[i]
	page.Title = template.Fill(p.PageTitle, "title", page.Title, "page", "1", "pages", "1")
	return rollout.Move{Action: fmt.Sprintf("<think>I need to read it.</think>\n<open>%d</open>", i+1), Hits: []search.Hit{page}}
}

// proposal makes the same calls, from the first gold paragraph, and ends by asking the question.
func proposal(solved rollout.Demonstration, q dataset.Question) rollout.Demonstration {
	hops := hopsOf(q)
	var chain []string
	for _, hop := range hops {
		chain = append(chain, hop.Gold.Title)
	}
	chain = append(chain, q.Answers[0])
	last := fmt.Sprintf("<think>I can ask.</think>\n<chain>%s</chain>\n<question>%s</question>\n<answer>%s</answer>",
		strings.Join(chain, "; "), q.Text, q.Answers[0])
	turns := slices.Clone(solved.Turns)
	turns[len(turns)-1] = rollout.Move{Action: last}
	return rollout.Demonstration{ID: solved.ID, Document: hops[0].Gold, Turns: turns}
}

// Demonstrations is Demonstrate for every task. For one that names no evidence, it first looks for passages that hold the answer.
// With proposals, each also gives a proposer's episode.
func (p Pipeline) Demonstrations(
	ctx context.Context, tasks []*rollout.Task, searcher search.Searcher, proposals bool,
) (Yield[rollout.Demonstration], error) {
	return follow(ctx, p, tasks, nil, func(ctx context.Context, t *trail[rollout.Demonstration]) error {
		if p.Protocol.PromptFromData && len(t.Prompt) == 0 {
			return fmt.Errorf(`%s:%d: the question has no "prompt": set episode.prompt_from_data=false`, t.File, t.Line)
		}
		if protocolTag.MatchString(t.Text + " " + t.Answers[0]) {
			t.drop(spellsATag, nil, "")
			return nil
		}
		if p.Protocol.Turns == 0 && template.Has(p.Protocol.Prompt, "passages") {
			return p.demonstrateReading(ctx, t, searcher)
		}
		return p.demonstrateSearching(ctx, t, searcher, proposals)
	})
}

func (p Pipeline) demonstrateSearching(
	ctx context.Context, t *trail[rollout.Demonstration], searcher search.Searcher, proposals bool,
) error {
	q := t.Question
	var err error
	switch {
	case hopsOf(q) == nil:
		q.Hops, err = findHops(ctx, q, searcher, p.Protocol)
		if err == nil && q.Hops == nil {
			t.drop(NoEvidence, nil, "the row names none, and no search found its answer")
		}
	case p.QuestionFirst && len(q.Gold) > 0:
		q.Hops, err = followTitles(ctx, q, searcher, p.Protocol)
		if err == nil && q.Hops == nil {
			t.drop(EvidenceNotFound, nil, "neither the question nor the titles that were named lead to all of it")
		}
	}
	if err != nil || t.dropped != nil {
		return err
	}
	d, reason, err := Demonstrate(ctx, q, searcher, p.Protocol)
	if err != nil {
		return err
	}
	if reason != "" {
		t.drop(reason, nil, "")
		return nil
	}
	if p.RestateQuestion {
		d.Turns[len(d.Turns)-1].Action = fmt.Sprintf("<think>%s</think>\n<answer>%s</answer>", q.Text, q.Answers[0])
	}
	t.kept = append(t.kept, d)
	if proposals {
		t.kept = append(t.kept, proposal(d, q))
	}
	return nil
}

// demonstrateReading is for one-shot RAG. It keeps a question whose answer a reader could copy or choose.
func (p Pipeline) demonstrateReading(ctx context.Context, t *trail[rollout.Demonstration], searcher search.Searcher) error {
	hits, err := searcher.Search(ctx, t.Text, p.Protocol.Top)
	if err != nil {
		return err
	}
	answer := t.Answers[0]
	if len(hits) == 0 || !isYesOrNo(answer) && !reward.Mentions(slices.Concat(hits, asHits(t.Text)), answer) {
		t.drop(answerNotInPassage, answer, "")
		return nil
	}
	turns := []rollout.Move{{Action: "<answer>" + answer + "</answer>"}}
	t.kept = append(t.kept, rollout.Demonstration{ID: records.Text(t.ID), Question: t.Text, Hits: hits, Turns: turns})
	return nil
}

// hopsOf falls back on a hop for each gold document.
func hopsOf(q dataset.Question) []dataset.Hop {
	if len(q.Hops) > 0 {
		return q.FilledHops()
	}
	var hops []dataset.Hop
	for i := range q.Gold {
		hops = append(hops, dataset.Hop{Question: q.Gold[i].Title, Gold: &q.Gold[i]})
	}
	return hops
}
