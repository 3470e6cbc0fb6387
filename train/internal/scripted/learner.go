package scripted

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/forage/forage/model/lm"
)

// ReferenceLogProb is the log-probability of every token under a Learner's reference.
const ReferenceLogProb = -5

// A Learner records what it is asked. Its policy starts out as the Sampler's, and each update
// lowers every log-probability by 1, so a number shows when it was taken.
type Learner struct {
	Gap map[int32]float32 // what the policy adds to the Sampler's log-probability, by token

	Calls   []string
	Updates []Update
}

// An Update holds the arguments of one call.
type Update struct {
	Batch        []lm.Sequence
	Objective    lm.Objective
	LearningRate float64
}

var errEmpty = errors.New("the batch is empty")

// Score implements lm.Learner.
func (l *Learner) Score(_ context.Context, batch []lm.Sequence, under lm.Weights, temperature float64) ([][]float32, error) {
	if len(batch) == 0 {
		return nil, errEmpty
	}
	name := map[lm.Weights]string{lm.Policy: "policy", lm.Reference: "reference"}[under]
	l.Calls = append(l.Calls, fmt.Sprintf("%s scores %d at %v", name, len(batch), temperature))
	return l.logProbs(batch, under), nil
}

// Update implements lm.Learner. The gradient norm that it reports is the update's number, from 1.
func (l *Learner) Update(_ context.Context, batch []lm.Sequence, o lm.Objective, learningRate float64) (lm.Update, error) {
	if len(batch) == 0 {
		return lm.Update{}, errEmpty
	}
	u := lm.Update{LogProbs: l.logProbs(batch, lm.Policy), GradientNorm: float64(len(l.Updates) + 1)}
	copied := slices.Clone(batch)
	for i, s := range batch {
		copied[i].Targets = slices.Clone(s.Targets)
		u.Tokens += len(s.Tokens)
	}
	l.Calls = append(l.Calls, fmt.Sprint("update on ", len(batch)))
	l.Updates = append(l.Updates, Update{copied, o, learningRate})
	return u, nil
}

func (l *Learner) logProbs(batch []lm.Sequence, under lm.Weights) [][]float32 {
	rows := make([][]float32, len(batch))
	for i, s := range batch {
		for _, target := range s.Targets {
			logProb := LogProb + l.Gap[s.Tokens[target.Position]] - float32(len(l.Updates))
			if under == lm.Reference {
				logProb = ReferenceLogProb
			}
			rows[i] = append(rows[i], logProb)
		}
	}
	return rows
}

// Trained returns the tokens of a sequence that are targets.
func Trained(s lm.Sequence) (tokens []int32) {
	for _, target := range s.Targets {
		tokens = append(tokens, s.Tokens[target.Position])
	}
	return tokens
}
