package synth

import (
	"context"
	"math"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/simulator"
)

// The reasons for which Searches drops a question, and then a search.
const (
	NoSearch  Reason = "no_search"
	NoResults Reason = "no_results"
)

// A Search is one exchange for a simulator to imitate.
type Search struct {
	ID            string       `json:"id"` // of the question
	Messages      []lm.Message `json:"messages"`
	Useful        bool         `json:"useful"`
	Reason        string       `json:"reason,omitempty"`
	ModelLabelled bool         `json:"model_labelled"`
	LabelledBy    string       `json:"labelled_by"`
}

// Searches is ZeroSearch's pipeline. The policy searches a real index, and the judge labels
// the results of each distinct query useful or noisy.
func (p Pipeline) Searches(
	ctx context.Context, tasks []*rollout.Task, policy Policy, j judge.Judge, s simulator.Settings,
) (Yield[Search], error) {
	s.Tuned = true
	return follow(ctx, p, tasks, []string{"questions", "searches", "useful", "noisy"}, func(ctx context.Context, t *trail[Search]) error {
		t.pass("questions")
		queries, err := playCached(ctx, p, policy, t.Task, "queries", p.Simulator.Samples, rollout.Attempt.Queries)
		if err != nil {
			return err
		}
		distinct := slices.Compact(slices.Sorted(slices.Values(slices.Concat(queries...))))
		if len(distinct) == 0 {
			t.drop(NoSearch, nil, "")
		}
		for _, query := range distinct {
			t.pass("searches")
			failure := p.labelSearch(ctx, t, query, policy.Env, j, s)
			if err := t.dropIfFailed(failure, query); err != nil {
				return err
			}
		}
		return nil
	})
}

func (p Pipeline) labelSearch(
	ctx context.Context, t *trail[Search], query string, env *rollout.Env, j judge.Judge, s simulator.Settings,
) error {
	skipped := 0
	if float64(p.Seed.Derive("deeper", t.Text, query))/math.MaxUint64 < p.Simulator.SecondPage {
		skipped = env.Top
	}
	hits, err := env.Searcher.Search(ctx, query, skipped+env.Top)
	if err == nil {
		hits, err = env.Fit(hits[min(skipped, len(hits)):])
	}
	if err != nil {
		return err
	}
	if len(hits) == 0 {
		t.drop(NoResults, query, "")
		return nil
	}
	verdict, err := j.Rate(ctx, judge.Case{Aspect: judge.Results, Text: query, Question: t.Text, Gold: t.Answers, Hits: hits})
	if err != nil {
		return err
	}
	isUseful := verdict.Score == 1
	if isUseful {
		t.pass("useful")
	} else {
		t.pass("noisy")
	}
	t.kept = append(t.kept, Search{
		ID:            t.ID,
		Messages:      append(s.Messages(t.Task, query, len(hits), isUseful), simulator.Reply(hits)),
		Useful:        isUseful,
		Reason:        verdict.Reason,
		ModelLabelled: p.Writer != nil,
		LabelledBy:    p.Label,
	})
	return nil
}
