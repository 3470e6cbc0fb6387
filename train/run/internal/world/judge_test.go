package world_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/internal/world"
)

func TestTheRulesKnowTheFacts(t *testing.T) {
	w := world.New(1)
	training := w.Training()
	q := training[slices.IndexFunc(training, func(q world.Question) bool { return len(q.Hops) == 2 })]
	var hits []search.Hit
	var turns []*rollout.Turn
	var queries, names []string
	for _, paragraph := range q.Paragraphs {
		parts := fact.FindStringSubmatch(paragraph.Text)
		hits = append(hits, search.Hit{Document: search.Document{Text: paragraph.Text}})
		queries = append(queries, parts[1]+" "+parts[2])
		names = append(names, parts[2])
		turns = append(turns, &rollout.Turn{Hits: hits[len(hits)-1:]})
	}
	chain := strings.Join(append(names, q.Answer), "; ")
	for _, c := range []struct {
		judge.Case
		want int
	}{
		{judge.Case{Aspect: judge.Query, Text: queries[0]}, 1},
		{judge.Case{Aspect: judge.Query, Text: queries[1]}, -1},
		{judge.Case{Aspect: judge.Query, Text: queries[1], History: turns[:1]}, 1},
		{judge.Case{Aspect: judge.Query, Text: "other " + names[1], History: turns[:1]}, 0},
		{judge.Case{Aspect: judge.Query, Text: queries[1], History: turns}, -1},
		{judge.Case{Aspect: judge.Results, Text: queries[1], Hits: hits[1:]}, 1},
		{judge.Case{Aspect: judge.Results, Text: queries[1], Hits: hits[:1]}, -1},
		{judge.Case{Aspect: judge.Proposal, Text: chain, Hits: hits, Gold: []string{q.Answer}}, 1},
		{judge.Case{Aspect: judge.Proposal, Text: chain, Hits: hits[:1], Gold: []string{q.Answer}}, -1},
		{judge.Case{Aspect: judge.Proposal, Text: chain, Hits: hits, Gold: names[1:]}, -1},
	} {
		c.Question = q.Text
		if v, err := w.Judge().Rate(t.Context(), c.Case); err != nil || v.Score != c.want {
			t.Errorf("%+v gave %+v, %v", c.Case, v, err)
		}
	}
}
