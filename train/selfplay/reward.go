package selfplay

import (
	"context"
	"errors"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/rollout"
)

// A Trial is how a task's solvers did.
type Trial struct {
	Solvers        rollout.Group
	Judged, Solved int
	Depth          int // the fewest distinct queries of a solver that was right
}

func (g Game) solve(ctx context.Context, p *Proposal, seed lm.Seed) error {
	solvers, err := g.Env.Play(ctx, p.Task, seed, g.Solvers)
	if err != nil {
		return err
	}
	right := make([]bool, len(solvers))
	err = rollout.Each(ctx, len(solvers), func(ctx context.Context, i int) (err error) {
		var reason string
		right[i], reason, err = judge.IsRight(ctx, g.Verifier, solvers[i])
		if errors.Is(err, lm.ErrNoReply) {
			solvers[i].Fail(err)
			return nil
		}
		solvers[i].Reward = g.solverReward(solvers[i], right[i], reason)
		return err
	})
	p.Solvers = solvers
	for i, a := range solvers {
		if a.Excluded {
			continue
		}
		p.Judged++
		if right[i] {
			if depth := distinctQueries(a); p.Solved == 0 || depth < p.Depth {
				p.Depth = depth
			}
			p.Solved++
		}
	}
	return err
}

func distinctQueries(a rollout.Attempt) int {
	queries := map[string]bool{}
	for _, query := range a.Queries() {
		queries[strings.Join(strings.Fields(strings.ToLower(query)), " ")] = true
	}
	return len(queries)
}

func (g Game) solverReward(a rollout.Attempt, isRight bool, reason string) []rollout.Part {
	parts := []rollout.Part{{Name: "base", Note: reason}, {Name: "over_opening"}}
	switch answer, _ := a.Answer(); {
	case a.Searches()+a.Calls(rollout.Open)+a.Calls(rollout.Find) == 0:
		parts[0].Value = -g.IdlePenalty
	case answer != "":
		parts[1].Value = g.OverOpening.of(a)
		if isRight {
			parts[0].Value = 1
		}
	}
	return parts
}

// reward settles a proposal's fate, and pays its proposer.
func (g Game) reward(p *Proposal) {
	switch {
	case p.Task == nil:
	case p.Judged == 0:
		p.Fate = NoVerdict
		p.reason = "none of its solvers could be judged"
	case p.Solved == 0:
		p.Fate = Unsolved
	case p.Solved == p.Judged:
		p.Fate = TooEasy
	default:
		p.Fate = Productive
	}
	if p.Fate == NoVerdict {
		p.Attempt.Fail(errors.New(p.reason))
		return
	}
	p.base = g.baseReward(p)
	note := strings.TrimSuffix(string(p.Fate)+": "+p.reason, ": ")
	p.Attempt.Reward = []rollout.Part{{Name: "base", Value: p.base, Note: note}, {Name: "over_opening"}}
	if p.Fate == Productive {
		p.Attempt.Reward[1].Value = g.OverOpening.of(p.Attempt)
	}
}

// baseReward is a proposer's reward before the over-opening penalty.
func (g Game) baseReward(p *Proposal) float64 {
	switch p.Fate {
	case Idle:
		return -g.IdlePenalty
	case Invalid, Known:
		return g.InvalidReward
	case Unsolved, TooEasy:
		return g.Floor
	case Productive:
		return g.Floor + (1-g.Floor)*min(float64(p.Depth)/float64(g.FullDepth), 1)
	}
	return 0
}

// of returns what is added to an attempt's reward.
func (o OverOpening) of(a rollout.Attempt) float64 {
	ratio := float64(a.Calls(rollout.Open)) / float64(max(a.Searches(), 1))
	return 0 - o.Penalty*min(max((ratio-o.From)/(o.To-o.From), 0), 1)
}
