package synth

import (
	"context"
	"regexp"
	"slices"
	"strings"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// findHops looks for searches that lead to a passage with a question's answer. The first is the question. If that is not enough,
// the second starts with the title of such a passage, which the first one's results must have named: a policy could not guess it.
func findHops(ctx context.Context, q dataset.Question, searcher search.Searcher, p rollout.Protocol) ([]dataset.Hop, error) {
	if isYesOrNo(q.Answers[0]) {
		return nil, nil // which a passage would hold only by chance
	}
	holdsAnswer := func(hit search.Hit) bool { return reward.Mentions([]search.Hit{hit}, q.Answers[0]) }
	first, err := searcher.Search(ctx, q.Text, p.Top)
	if err != nil {
		return nil, err
	}
	if i := slices.IndexFunc(first, holdsAnswer); i >= 0 {
		return []dataset.Hop{{Question: q.Text, Gold: &first[i].Document}}, nil
	}
	if p.Turns < 2 {
		return nil, nil
	}
	const deep = 10
	candidates, err := searcher.Search(ctx, q.Text+" "+q.Answers[0], deep)
	if err != nil {
		return nil, err
	}
	for _, candidate := range candidates {
		lead := slices.IndexFunc(first, func(hit search.Hit) bool { return reward.Mentions([]search.Hit{hit}, candidate.Title) })
		if lead < 0 || !holdsAnswer(candidate) {
			continue
		}
		query := candidate.Title + " " + stillOpen(q.Text, first[lead])
		second, err := searcher.Search(ctx, query, p.Top)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(second, holdsAnswer); i >= 0 {
			return []dataset.Hop{{Question: q.Text, Gold: &first[lead].Document}, {Question: query, Gold: &second[i].Document}}, nil
		}
	}
	return nil, nil
}

// stillOpen leaves out of a question the words that a hit has, which would only find that hit again.
func stillOpen(question string, hit search.Hit) string {
	isSettled := func(word string) bool { return reward.Mentions([]search.Hit{hit}, word) }
	return strings.Join(slices.DeleteFunc(strings.Fields(question), isSettled), " ")
}

// qualifier is how Wikipedia tells apart pages of one name, as in "Mercury (planet)". No text names a page with it.
var qualifier = regexp.MustCompile(` \([^()]*\)$`)

// followTitles searches for the question, and then for each gold document that is still missing, by its title, once the question or
// a result has named that. It returns nil if some gold document is never shown.
func followTitles(ctx context.Context, q dataset.Question, searcher search.Searcher, p rollout.Protocol) (hops []dataset.Hop, _ error) {
	seen, missing := asHits(q.Text), slices.Clone(q.Gold)
	isNamed := func(gold search.Document) bool {
		return reward.Mentions(seen, qualifier.ReplaceAllString(gold.Title, ""))
	}
	for query := q.Text; ; {
		hits, err := searcher.Search(ctx, query, p.Top)
		if err != nil || len(hits) == 0 {
			return nil, err
		}
		isShown := func(gold search.Document) bool { return reward.HoldsEvidence(hits, q, gold) }
		found := slices.IndexFunc(missing, isShown)
		switch {
		case found >= 0:
			hops = append(hops, dataset.Hop{Question: query, Gold: new(missing[found])})
		case hops == nil && len(q.Gold) > 1: // a question of several hops often finds none of them, and is then taken apart
			hops = append(hops, dataset.Hop{Question: query, Gold: &hits[0].Document})
		default:
			return nil, nil
		}
		seen = append(seen, hits...)
		missing = slices.DeleteFunc(missing, isShown)
		if len(missing) == 0 {
			return hops, nil
		}
		next := slices.IndexFunc(missing, isNamed)
		if next < 0 {
			return nil, nil
		}
		query = qualifier.ReplaceAllString(missing[next].Title, "")
	}
}

func isYesOrNo(answer string) bool {
	return slices.Contains([]string{"yes", "no"}, reward.Normalize(answer))
}

// asHits lets a text be asked what it mentions.
func asHits(text string) []search.Hit { return []search.Hit{{Document: search.Document{Text: text}}} }
