package train

import (
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/rollout"
)

// An example is an attempt laid out for the learner. Its targets are the sampled tokens,
// and the other slices have an entry for each.
type example struct {
	lm.Sequence
	trace    credit.Trace
	sampled  []float32 // the sampler's log-probabilities
	rejected []bool    // by the sampler correction
}

// examplesOf leaves out excluded attempts, and groups that have no other.
func examplesOf(groups []rollout.Group) (examples [][]*example) {
	for _, group := range groups {
		var kept []*example
		for _, attempt := range group {
			if !attempt.Excluded {
				kept = append(kept, newExample(attempt))
			}
		}
		if kept != nil {
			examples = append(examples, kept)
		}
	}
	return examples
}

func newExample(a rollout.Attempt) *example {
	e := &example{Sequence: lm.Sequence{Tokens: a.First.Parent.Tokens()}}
	for _, turn := range a.Turns() {
		for _, token := range turn.Action.Tokens {
			e.Targets = append(e.Targets, lm.Target{Position: len(e.Tokens)})
			e.Tokens, e.trace.Rewards = append(e.Tokens, token), append(e.trace.Rewards, 0)
		}
		e.trace.Rewards[len(e.Targets)-1] += turn.Reward
		e.sampled = append(e.sampled, turn.Action.LogProbs...)
		e.Tokens = append(e.Tokens, turn.Observation...)
	}
	e.trace.Rewards[len(e.Targets)-1] += a.Outcome()
	e.rejected = make([]bool, len(e.Targets))
	return e
}

func sequencesOf(examples []*example) []lm.Sequence {
	sequences := make([]lm.Sequence, len(examples))
	for i, e := range examples {
		sequences[i] = e.Sequence
	}
	return sequences
}
