package world

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/reward"
)

// JudgeName is what notes and labelled data call the Rules.
const JudgeName = "rules that know the facts of the demo's world"

// Rules is a judge that knows the world's facts, since a tiny model cannot judge prose.
type Rules struct{ entities map[string]*entity }

// Judge returns the world's judge and verifier.
func (w *World) Judge() Rules {
	r := Rules{map[string]*entity{}}
	for _, e := range slices.Concat(w.seen, w.heldOut) {
		r.entities[e.name] = e
	}
	return r
}

// Guess implements judge.Judge. It stands for a model's memory, which holds nothing of a made-up world.
func (Rules) Guess(context.Context, string) (string, error) { return "", nil }

// Rate implements judge.Judge.
func (r Rules) Rate(_ context.Context, c judge.Case) (judge.Verdict, error) {
	switch c.Aspect {
	case judge.Answer:
		return verdict(reward.ExactMatch(c.Text, c.Gold) == 1, "is the answer"), nil
	case judge.Results:
		relation, name, _ := strings.Cut(c.Text, " ")
		asked := r.follow(name, relation)
		return verdict(asked != nil && holds(c.Hits, asked[0]), "is found"), nil
	}
	subject, chain := r.parse(c.Question)
	if c.Aspect == judge.Proposal {
		names := []string{subject}
		for _, f := range chain {
			names = append(names, f.object.name)
		}
		isBacked := chain != nil && !slices.ContainsFunc(chain, func(f fact) bool { return !holds(c.Hits, f) })
		chainAgrees := c.Text == "" || c.Text == strings.Join(names, "; ") // selfplay.min_chain says whether there must be one
		return verdict(isBacked && chainAgrees && c.Gold[0] == names[len(chain)], "is true, and was read"), nil
	}
	if chain == nil {
		return judge.Verdict{}, fmt.Errorf("judge.kind is demo, but %q is no question about the world of this seed", c.Question)
	}
	known := 0
	for _, turn := range c.History {
		if known < len(chain) && holds(turn.Hits, chain[known]) {
			subject = chain[known].object.name
			known++
		}
	}
	next := chain[min(known, len(chain)-1)].relation
	if c.Aspect == judge.Thinking {
		return verdict(slices.Contains(strings.Fields(c.Text), next), "names the relation at hand"), nil
	}
	// Were this −1, searching on would earn no more than giving up, and the second hop would never be learned.
	if known < len(chain) && c.Text != next+" "+subject && strings.HasSuffix(c.Text, subject) {
		return judge.Verdict{Reason: "it asks about the right name, but for another fact"}, nil
	}
	return verdict(known < len(chain) && c.Text == next+" "+subject, "asks for the next fact"), nil
}

func verdict(isGood bool, claim string) judge.Verdict {
	if isGood {
		return judge.Verdict{Score: 1, Reason: "it " + claim}
	}
	return judge.Verdict{Score: -1, Reason: "it is not so that it " + claim}
}

func holds(hits []search.Hit, f fact) bool {
	return slices.ContainsFunc(hits, func(hit search.Hit) bool { return hit.Text == f.passage.Text })
}

// parse undoes ask. The chain is nil if the text is no true question.
func (r Rules) parse(question string) (subject string, chain []fact) {
	phrase, starts := strings.CutPrefix(question, "what is ")
	phrase, ends := strings.CutSuffix(phrase, " ?")
	if !starts || !ends {
		return "", nil
	}
	parts := strings.Split(phrase, " of ")
	slices.Reverse(parts)
	for i := range parts[1:] {
		parts[i+1] = strings.TrimPrefix(parts[i+1], "the ")
	}
	return parts[0], r.follow(parts[0], parts[1:]...)
}

// follow returns the facts along the relations from a name, or nil if there are none such.
func (r Rules) follow(name string, relations ...string) (chain []fact) {
	at := r.entities[name]
	if at == nil {
		return nil
	}
	for _, relation := range relations {
		i := slices.IndexFunc(at.facts[:], func(f fact) bool { return f.relation == relation })
		if i < 0 {
			return nil
		}
		chain = append(chain, at.facts[i])
		at = at.facts[i].object
	}
	return chain
}
