// Package judge rates what a policy wrote, on a scale of −1, 0 and +1.
package judge

import (
	"context"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

// A Judge is safe for concurrent use. An error that wraps lm.ErrNoReply means that this one
// case has no verdict; any other ends the job.
type Judge interface {
	Rate(ctx context.Context, c Case) (Verdict, error)
	// Guess answers a question from memory.
	Guess(ctx context.Context, question string) (string, error)
}

// An Aspect is what is to be rated.
type Aspect string

// The aspects, and what a case's text is under each.
const (
	Thinking Aspect = "think"   // a thought, after the history
	Query    Aspect = "query"   // a query, after the history; what it finds is not known
	Answer   Aspect = "answer"  // an answer: right, partly right or wrong
	Results  Aspect = "results" // a query; +1 if the hits suffice for it
	Proposal Aspect = "task"    // a chain of evidence; +1 if the question is sound, and the chain and the hits back its answer
)

// A Case is one thing to rate.
type Case struct {
	Aspect   Aspect
	Text     string
	Question string
	Gold     []string
	History  []*rollout.Turn // the earlier actions
	Hits     []search.Hit
}

// A Verdict is a score of −1, 0 or +1, and why.
type Verdict struct {
	Score  int
	Reason string
}

// IsRight asks whether an attempt's answer is right. With no answer there is nothing to ask.
func IsRight(ctx context.Context, j Judge, a rollout.Attempt) (isRight bool, reason string, err error) {
	answer, _ := a.Answer()
	if answer == "" {
		return false, "", nil
	}
	v, err := j.Rate(ctx, Case{Aspect: Answer, Text: answer, Question: a.Task.Text, Gold: a.Task.Answers})
	return v.Score == 1, v.Reason, err
}
