package recipe

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
)

// Judged holds the weights of a judge's scores, which are given to each turn.
type Judged struct {
	// The reward's weight on [a judge's](slate.md#the-judge) score for each turn's reasoning, which is −1, 0 or +1.
	Think float64 `yaml:"think"`
	// The reward's weight on a judge's score for each search or other call that is not an answer, which is −1, 0 or +1.
	Query float64 `yaml:"query"`
	// The reward's weight on a judge's score for the answer, which is −1, 0 or +1. An episode that never answers earns 0 here, more than
	// a wrong answer does, so use it beside other terms.
	Answer float64 `yaml:"answer"`
	// A bonus for answering early. An answer earns this times the share of `episode.turns` that is left.
	Bonus float64 `yaml:"bonus"`
	// If true, the judge's scores for the reasoning and the queries of a whole episode are added up over its turns.
	// If false, they are averaged.
	Sum bool `yaml:"sum"`
}

const bonusPart = "bonus"

func (w Judged) asks() bool { return w.Think+w.Query+w.Answer > 0 }

// rate scores a turn's thought and its call, at the same time. With no thought, or no call
// that can be run, that part gets −1 and the judge is not asked.
func (s Settings) rate(ctx context.Context, j judge.Judge, task *rollout.Task, t *rollout.Turn) ([]rollout.Part, error) {
	w := s.Reward.Judge
	path := t.Path()
	type term struct {
		aspect judge.Aspect
		weight float64
		text   string
	}
	terms := []term{{judge.Thinking, w.Think, t.Thought()}, {judge.Query, w.Query, argumentsOf(t)}}
	if t.Call.Tool == rollout.Answer {
		terms[1].aspect, terms[1].weight = judge.Answer, w.Answer
	}
	parts := make([]rollout.Part, 2)
	failures := make([]error, 2)
	err := rollout.Each(ctx, 2, func(ctx context.Context, i int) (err error) {
		term := terms[i]
		verdict := judge.Verdict{Score: -1}
		if term.weight != 0 && term.text != "" && (i == 0 || t.End != rollout.OutOfTurns) {
			verdict, err = j.Rate(ctx, judge.Case{
				Aspect: term.aspect, Text: term.text, Question: task.Text, Gold: task.Answers, History: path[1 : len(path)-1],
			})
		}
		parts[i] = rollout.Part{Name: string(term.aspect), Value: 0 + term.weight*float64(verdict.Score), Note: verdict.Reason}
		if errors.Is(err, lm.ErrNoReply) { // which must not cancel the other call, or timing would decide what is cached
			failures[i] = err
			return nil
		}
		return err
	})
	if left := s.Episode.Turns - (len(path) - 1); t.Call.Tool == rollout.Answer && w.Bonus != 0 {
		parts = append(parts, rollout.Part{Name: bonusPart, Value: w.Bonus * float64(max(left, 0)) / float64(max(s.Episode.Turns, 1))})
	}
	return parts, cmp.Or(err, failures[0], failures[1])
}

// argumentsOf joins those of a turn's calls, which are judged together. It is empty if one of them cannot be run.
func argumentsOf(t *rollout.Turn) string {
	if t.HasInvalidCall() {
		return ""
	}
	var arguments []string
	for _, call := range t.Exchanges() {
		arguments = append(arguments, call.Argument)
	}
	return strings.Join(arguments, "; ")
}

// rateTurns gives every turn of a whole episode its scores.
func (s Settings) rateTurns(ctx context.Context, j judge.Judge, a *rollout.Attempt) error {
	turns := a.Turns()
	failures := make([]error, len(turns))
	counts := map[judge.Aspect]int{judge.Thinking: len(turns), judge.Query: len(turns)}
	if a.Last.Call.Tool == rollout.Answer {
		counts[judge.Query]--
	}
	err := rollout.Each(ctx, len(turns), func(ctx context.Context, i int) error {
		parts, err := s.rate(ctx, j, a.Task, turns[i])
		if errors.Is(err, lm.ErrNoReply) {
			failures[i] = err
			return nil
		}
		for j, part := range parts {
			if n := counts[judge.Aspect(part.Name)]; n > 0 && !s.Reward.Judge.Sum {
				parts[j].Value /= float64(n)
			}
		}
		turns[i].Earn(parts...)
		return err
	})
	return leaveOutIfUnjudged(a, cmp.Or(err, cmp.Or(failures...)))
}
