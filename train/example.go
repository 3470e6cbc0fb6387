package train

import (
	"math"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/credit"
	"github.com/forage/forage/train/rollout"
)

// An example is an attempt laid out for the learner. Its targets are the sampled tokens,
// and the other slices have an entry for each.
type example struct {
	lm.Sequence
	trace    credit.Trace
	sampled  []float32 // the sampler's log-probabilities; NaN for an observation
	rejected []bool    // by the sampler correction
}

// examplesOf leaves out trunks, excluded attempts, and groups that have no other.
func examplesOf(groups []rollout.Group, withObservations bool) (examples [][]*example) {
	for _, group := range groups {
		var kept []*example
		for _, attempt := range group {
			if !attempt.Excluded && attempt.Role != rollout.Trunk {
				kept = append(kept, newExample(attempt, withObservations))
			}
		}
		if kept != nil {
			examples = append(examples, kept)
		}
	}
	return examples
}

func newExample(a rollout.Attempt, withObservations bool) *example {
	e := &example{Sequence: lm.Sequence{Tokens: a.First.Parent.Tokens()}}
	train := func(tokens []int32, logProbs []float32) {
		for _, token := range tokens {
			e.Targets = append(e.Targets, lm.Target{Position: len(e.Tokens)})
			e.Tokens, e.trace.Rewards = append(e.Tokens, token), append(e.trace.Rewards, 0)
		}
		e.sampled = append(e.sampled, logProbs...)
	}
	for _, turn := range a.Turns() {
		train(turn.Action.Tokens, turn.Action.LogProbs)
		e.trace.Rewards[len(e.Targets)-1] += turn.Reward
		if withObservations && turn != a.Last {
			train(turn.Observation, slices.Repeat([]float32{float32(math.NaN())}, len(turn.Observation)))
		} else {
			e.Tokens = append(e.Tokens, turn.Observation...)
		}
	}
	e.trace.Rewards[len(e.Targets)-1] += a.Outcome()
	e.rejected = make([]bool, len(e.Targets))
	return e
}

// gap returns the trainer's log-probability of a target less the sampler's, if it was sampled.
func (e *example) gap(i int) (x float64, wasSampled bool) {
	if math.IsNaN(float64(e.sampled[i])) {
		return 0, false
	}
	return float64(e.Targets[i].OldLogProb - e.sampled[i]), true
}

func sequencesOf(examples []*example) []lm.Sequence {
	sequences := make([]lm.Sequence, len(examples))
	for i, e := range examples {
		sequences[i] = e.Sequence
	}
	return sequences
}
