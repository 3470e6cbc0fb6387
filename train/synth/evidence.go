package synth

import (
	"context"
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
	if slices.Contains([]string{"yes", "no"}, reward.Normalize(q.Answers[0])) {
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
