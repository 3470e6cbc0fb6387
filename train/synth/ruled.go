package synth

import (
	"context"
	"slices"
	"strings"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/quiz"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A ruled question was made of a passage by rule.
type ruled struct {
	quiz.Question
	passage *studiedPassage
}

// quiz makes all the questions that the rules can.
func (s *studied) quiz(ctx context.Context) (oneHop, twoHops []*rollout.Task, err error) {
	asking := progress.Start("Making questions", len(s.passages), "passages")
	defer asking.End()
	var all []ruled
	for i := range s.passages {
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		for _, q := range s.rules.Ask(s.passages[i].Text, s.random.Uint64()) {
			all = append(all, ruled{q, &s.passages[i]})
		}
		asking.Done()
	}
	s.random.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	all = balanced(all)
	for _, q := range all {
		hops := []dataset.Hop{{Question: q.Text, Answer: q.Answer}}
		oneHop = append(oneHop, s.task(dataset.Question{Text: q.Text, Answers: []string{q.Answer}, Hops: hops}, q.passage))
	}
	return oneHop, s.bridged(all), nil
}

// round is the order in which the kinds of answer take turns. One that stands twice gets twice the share.
var round = []quiz.Kind{quiz.Name, quiz.Thing, quiz.Date, quiz.Thing, quiz.Reason, quiz.Name, quiz.Thing, quiz.Number, quiz.Alias}

// balanced orders questions so that the first few have every kind of answer, however rare it is.
func balanced(all []ruled) (ordered []ruled) {
	queues := map[quiz.Kind][]ruled{}
	for _, q := range all {
		queues[q.Kind] = append(queues[q.Kind], q)
	}
	for len(ordered) < len(all) {
		for _, kind := range round {
			if queue := queues[kind]; len(queue) > 0 {
				ordered = append(ordered, queue[0])
				queues[kind] = queue[1:]
			}
		}
	}
	return ordered
}

// A sharedName joins passages of one group of documents.
type sharedName struct {
	name  string
	group int
}

// bridged puts, in place of a name in one question, a description from another passage's question that has the name as its answer.
func (s *studied) bridged(all []ruled) (tasks []*rollout.Task) {
	describers := map[sharedName][]ruled{}
	for _, q := range all {
		if q.Description != "" {
			key := sharedName{q.Answer, q.passage.group}
			describers[key] = append(describers[key], q)
		}
	}
	for _, second := range all {
		for _, name := range second.Names {
			key := sharedName{name, second.passage.group}
			i := slices.IndexFunc(describers[key], second.needs)
			if i < 0 {
				continue
			}
			first := describers[key][i]
			describers[key] = slices.Delete(describers[key], i, i+1)
			tasks = append(tasks, s.task(dataset.Question{
				Text: described(second.Text, name, first.Description), Answers: []string{second.Answer},
				Hops: []dataset.Hop{
					{Question: first.Text, Answer: name},
					{Question: strings.Replace(second.Text, name, "#1", 1), Answer: second.Answer},
				},
			}, first.passage, second.passage))
			break
		}
	}
	return tasks
}

func described(question, name, description string) string {
	if strings.HasPrefix(question, name) {
		description = "T" + strings.TrimPrefix(description, "t") // of "the"
	}
	return strings.Replace(question, name, description, 1)
}

// needs reports that a first hop would not have q's answer already, and would leave the question short enough to follow.
func (q ruled) needs(first ruled) bool {
	const mostWords = 24
	isShort := len(strings.Fields(q.Text+" "+first.Description)) <= mostWords
	return isShort && first.passage != q.passage && !reward.Mentions([]search.Hit{{Document: first.passage.Document}}, q.Answer)
}

func (p Pipeline) checkRuled(ctx context.Context, tasks []*rollout.Task, searcher search.Searcher) (Yield[Labelled], error) {
	p.Label = "rules"
	return follow(ctx, p, tasks, []string{"made", "searchable"}, func(ctx context.Context, t *trail[Labelled]) error {
		t.pass("made")
		isKept, err := p.isSearchable(ctx, t, searcher)
		if isKept {
			t.kept = []Labelled{p.label(t.Question)}
		}
		return err
	})
}
