package selfplay

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
)

// A Fate is what became of a proposal.
type Fate string

// The fates, in the order in which they are met.
const (
	Idle       Fate = "too_few_calls"
	IllFormed  Fate = "ill_formed"
	Invalid    Fate = "invalid"
	Known      Fate = "known_without_search"
	NoVerdict  Fate = "no_verdict"
	Unsolved   Fate = "solved_by_none"
	TooEasy    Fate = "solved_by_all"
	Productive Fate = "solved_by_some"
)

// Fates lists them all.
func Fates() []Fate {
	return []Fate{Idle, IllFormed, Invalid, Known, NoVerdict, Unsolved, TooEasy, Productive}
}

// A Proposal is one proposer's attempt, and what came of it.
type Proposal struct {
	Attempt rollout.Attempt
	Fate    Fate
	Chain   []string
	Task    *rollout.Task // nil unless it passed the filters
	Trial

	reason string // the verifier's
	base   float64
}

// filter sets a proposal's fate, or else its task.
func (g Game) filter(ctx context.Context, p *Proposal) error {
	a := p.Attempt
	question, chain := a.Last.Field("question"), a.Last.Field("chain")
	answer, _ := a.Answer()
	p.Chain = linksOf(chain)
	task := &rollout.Task{Question: dataset.Question{ID: a.Task.ID, Text: question, Answers: []string{answer}}}
	if a.Searches() < g.MinSearches || a.Calls(rollout.Open) < g.MinOpens {
		p.Fate = Idle
		return nil
	}
	if _, err := g.Env.Root(ctx, task, 0); err != nil || question == "" || answer == "" || len(p.Chain) < g.MinChain {
		p.Fate = IllFormed // as is a question too long to be asked
		return ctx.Err()
	}
	fate, err := g.verify(ctx, p, task)
	switch {
	case errors.Is(err, lm.ErrNoReply):
		p.Fate = NoVerdict
		p.reason = err.Error()
		return nil
	case fate == "":
		p.Task = task
	}
	p.Fate = fate
	return err
}

func linksOf(chain string) (links []string) {
	for _, field := range strings.FieldsFunc(chain, func(r rune) bool { return r == ';' || r == '\n' }) {
		if link := strings.TrimSpace(field); link != "" {
			links = append(links, link)
		}
	}
	return links
}

// seenBy lists the seed document and the distinct hits that a proposer was shown.
func seenBy(a rollout.Attempt) (seen []search.Hit) {
	for _, seed := range a.Task.Paragraphs {
		seen = append(seen, search.Hit{Document: seed})
	}
	for _, turn := range a.Turns() {
		for _, hit := range turn.Hits {
			if !slices.ContainsFunc(seen, func(old search.Hit) bool { return old.Document == hit.Document }) {
				seen = append(seen, hit)
			}
		}
	}
	return seen
}

func (g Game) verify(ctx context.Context, p *Proposal, task *rollout.Task) (Fate, error) {
	if g.CheckValid {
		verdict, err := g.Verifier.Rate(ctx, judge.Case{
			Aspect:   judge.Proposal,
			Text:     strings.Join(p.Chain, "; "),
			Question: task.Text,
			Gold:     task.Answers,
			History:  p.Attempt.Turns(),
			Hits:     seenBy(p.Attempt),
		})
		p.reason = verdict.Reason
		if err != nil || verdict.Score != 1 {
			return Invalid, err
		}
	}
	if g.CheckUnknown {
		guess, err := g.Verifier.Guess(ctx, task.Text)
		if err != nil || guess == "" {
			return "", err
		}
		verdict, err := g.Verifier.Rate(ctx, judge.Case{Aspect: judge.Answer, Text: guess, Question: task.Text, Gold: task.Answers})
		if err != nil || verdict.Score == 1 {
			p.reason = "from memory: " + guess
			return Known, err
		}
	}
	return "", nil
}
