// Package selfplay plays one round of SearchMaster: tasks are proposed from a seed document,
// filtered, solved and rewarded.
package selfplay

import (
	"context"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
)

// A Game is what all rounds share.
type Game struct {
	Settings
	Env      *rollout.Env // the solvers'; proposers get another prompt
	Verifier judge.Judge
	Solvers  int // episodes for each task
}

// A Round is all that came of one seed.
type Round struct {
	Seed      search.Document
	Proposals []*Proposal
	Best      int // the first of those with the highest reward, before the over-opening penalty
	IsKept    bool
}

// Proposers returns the proposers' attempts.
func (r Round) Proposers() (group rollout.Group) {
	for _, p := range r.Proposals {
		group = append(group, p.Attempt)
	}
	return group
}

// Groups returns what is trained: the proposers, and the best task's solvers if it had any.
func (r Round) Groups() []rollout.Group {
	if solvers := r.Proposals[r.Best].Solvers; solvers != nil {
		return []rollout.Group{r.Proposers(), solvers}
	}
	return []rollout.Group{r.Proposers()}
}

// Play plays a round.
func (g Game) Play(ctx context.Context, document search.Document, seed lm.Seed) (Round, error) {
	r := Round{Seed: document}
	env := *g.Env
	env.ProposerPrompt = g.Prompt
	proposing, start, err := env.Proposing(document)
	if err != nil {
		return r, err
	}
	proposers, err := proposing.Play(ctx, start, seed.Derive("propose"), g.Proposers)
	if err != nil {
		return r, err
	}
	for _, a := range proposers {
		a.Role = rollout.Proposer
		r.Proposals = append(r.Proposals, &Proposal{Attempt: a})
	}
	err = rollout.Each(ctx, len(r.Proposals), func(ctx context.Context, i int) error { return g.filter(ctx, r.Proposals[i]) })
	if err != nil {
		return r, err
	}
	err = rollout.Each(ctx, len(r.Proposals), func(ctx context.Context, i int) error {
		if p := r.Proposals[i]; p.Task != nil && r.firstWithTaskOf(p) == i {
			return g.solve(ctx, p, seed.Derive("solve", i))
		}
		return nil
	})
	if err != nil {
		return r, err
	}
	best := -1
	for i, p := range r.Proposals {
		if p.Task != nil {
			p.Trial = r.Proposals[r.firstWithTaskOf(p)].Trial
		}
		g.reward(p)
		if !p.Attempt.Excluded && (best < 0 || p.base > r.Proposals[best].base) {
			best = i
		}
	}
	r.Best = max(best, 0)
	r.IsKept = best >= 0 && (!g.Gate || r.Proposals[best].base > g.Floor)
	return r, nil
}

// firstWithTaskOf finds the first proposal with p's question and answer. Equal tasks share that one's solvers.
func (r Round) firstWithTaskOf(p *Proposal) int {
	return slices.IndexFunc(r.Proposals, func(other *Proposal) bool {
		return other.Task != nil && other.Task.Text == p.Task.Text && other.Task.Answers[0] == p.Task.Answers[0]
	})
}
