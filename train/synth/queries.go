package synth

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// The reasons for which SearchKeys drops a question, and then a query.
const (
	NoDecomposition Reason = "no_decomposition"
	NoValidQuery    Reason = "hop_without_valid_query"

	RepeatedQuery Reason = "query_repeated"
	SurplusQuery  Reason = "query_beyond_count"
	InvalidQuery  Reason = "query_misses_gold"
)

// SearchKeys is StepSearch's pipeline. For each hop the writer makes a whole sub-question, and then
// queries; one is kept if at least half the searchers find the hop's gold paragraph with it, or, on the web, its answer.
// With no writer, a hop's only query is its own text, with earlier answers filled in.
func (p Pipeline) SearchKeys(ctx context.Context, tasks []*rollout.Task, searchers []search.Searcher) (Yield[Labelled], error) {
	stages := []string{"questions", "hops", "sub_questions", "queries", "valid_queries", "kept"}
	return follow(ctx, p, tasks, stages, func(ctx context.Context, t *trail[Labelled]) error { return p.addKeys(ctx, t, searchers) })
}

func (p Pipeline) addKeys(ctx context.Context, t *trail[Labelled], searchers []search.Searcher) error {
	t.pass("questions")
	q, hops := t.Question, t.FilledHops()
	switch {
	case len(hops) == 0:
		t.drop(NoDecomposition, nil, "")
		return nil
	case slices.ContainsFunc(hops, func(hop dataset.Hop) bool { return hop.Gold == nil }):
		t.drop(NoEvidence, nil, "")
		return nil
	}
	var subQuestions []string
	q.Keys = nil
	for i, hop := range hops {
		t.pass("hops")
		subQuestion, queries, err := p.writeQueries(ctx, t, hop, q.Hops[i].Question)
		if err != nil {
			return t.dropIfFailed(err, hop.Question)
		}
		keys, err := p.validQueries(ctx, t, queries, hop, searchers)
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			t.drop(NoValidQuery, subQuestion, "hop %d of %d", i+1, len(hops))
			return nil
		}
		subQuestions = append(subQuestions, subQuestion)
		q.Keys = append(q.Keys, keys)
	}
	t.pass("kept")
	t.kept = []Labelled{p.label(q)}
	t.kept[0].SubQuestions = subQuestions
	return nil
}

func (p Pipeline) writeQueries(
	ctx context.Context, t *trail[Labelled], hop dataset.Hop, asWritten string,
) (subQuestion string, queries []string, err error) {
	if p.Writer == nil {
		t.pass("sub_questions")
		return hop.Question, []string{hop.Question}, nil
	}
	// The writer needs MuSiQue's mark to tell where a name such as "Hello Love" ends.
	step := hop.Question
	if _, relation, isMarked := strings.Cut(asWritten, " >> "); isMarked && strings.HasSuffix(step, relation) {
		step = strings.TrimSuffix(step, relation) + ">> " + relation
	}
	whole, err := chat.Ask(ctx, p.Writer, p.request(0, p.Queries.QuestionPrompt, "step", step, "question", t.Text), fields("Question"))
	if err != nil {
		return "", nil, err
	}
	t.pass("sub_questions")
	request := p.request(p.Temperature, p.Queries.Prompt, "question", whole[0], "count", strconv.Itoa(p.Queries.Count))
	queries, err = chat.Ask(ctx, p.Writer, request, items)
	return whole[0], queries, err
}

func (p Pipeline) validQueries(
	ctx context.Context, t *trail[Labelled], queries []string, hop dataset.Hop, searchers []search.Searcher,
) (valid []string, err error) {
	var tried []string
	for _, query := range queries {
		t.pass("queries")
		if slices.Contains(tried, reward.Normalize(query)) {
			t.drop(RepeatedQuery, query, "")
			continue
		}
		tried = append(tried, reward.Normalize(query))
		if len(tried) > p.Queries.Count {
			t.drop(SurplusQuery, query, "")
			continue
		}
		votes := 0
		for _, searcher := range searchers {
			hits, err := searcher.Search(ctx, query, p.Protocol.Top)
			if err != nil {
				return nil, err
			}
			_, showsSnippets := searcher.(search.Snippets)
			if reward.HoldsEvidence(hits, t.Question, *hop.Gold) || showsSnippets && reward.Mentions(hits, hop.Answer) {
				votes++
			}
		}
		if 2*votes < len(searchers) {
			t.drop(InvalidQuery, query, "%d of %d searchers found %q in their top %d",
				votes, len(searchers), hop.Gold.Title, p.Protocol.Top)
			continue
		}
		t.pass("valid_queries")
		valid = append(valid, query)
	}
	return valid, nil
}
