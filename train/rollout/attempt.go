package rollout

import (
	"slices"
)

// An Attempt is the stretch of a tree that is scored and trained as a unit.
// Everything above First is context.
type Attempt struct {
	Task        *Task
	First, Last *Turn
	Reward      []Part // logged apart, and summed
	Excluded    bool   // counted in the metrics, but neither trained nor part of a baseline

	Role      Role
	Continued bool   // it is the candidate that its trunk went on from
	Failure   string // why it has no reward

	TurnAdvantages []float64       // if set, one for each turn, in place of the estimator's
	Advantages     map[int]float32 // that it was trained with, by the token's position, which counts all that was left out or forgotten

	TokenAdvantages [][]float64        // if set, one for each token of each turn's action, in place of the estimator's and TurnAdvantages
	Metrics         map[string]float64 // a hook's own, each logged as its mean over the step
}

// HasOwnAdvantages reports whether the attempt has advantages that take the place of the estimator's.
func (a Attempt) HasOwnAdvantages() bool { return a.TurnAdvantages != nil || a.TokenAdvantages != nil }

// SampledTokens counts those of the actions.
func (a Attempt) SampledTokens() (n int) {
	for _, turn := range a.Turns() {
		n += len(turn.Action.Tokens)
	}
	return n
}

// A Role says what kind of stretch an attempt is. A whole episode on a question has none.
type Role string

// The roles.
const (
	Candidate Role = "candidate" // one of several actions after one history
	Trunk     Role = "trunk"     // the episode of the continued candidates; measured, but neither rewarded nor trained
	Proposer  Role = "proposer"  // an episode that ends in a new task
)

// Fail leaves out an attempt whose reward could not be had.
func (a *Attempt) Fail(cause error) {
	a.Reward = nil
	a.Excluded = true
	a.Failure = cause.Error()
}

// A Part is one named term of a reward.
type Part struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Note  string  `json:"note,omitempty"` // such as a judge's reason
}

// A Group holds attempts that share a baseline.
type Group []Attempt

// Turns returns the turns from First to Last.
func (a Attempt) Turns() []*Turn {
	path := a.Last.Path()
	return path[slices.Index(path, a.First):]
}

// Answer returns the policy's answer, which only its last action can give.
func (a Attempt) Answer() (answer string, given bool) {
	if a.Last.Call.Tool != Answer {
		return "", false
	}
	return a.Last.Call.Argument, true
}

// Outcome returns the sum of the reward's parts.
func (a Attempt) Outcome() (sum float64) {
	for _, part := range a.Reward {
		sum += part.Value
	}
	return sum
}

// Total returns the outcome and the turns' rewards together.
func (a Attempt) Total() float64 {
	total := a.Outcome()
	for _, turn := range a.Turns() {
		total += turn.Reward
	}
	return total
}

// Parts returns the terms of the reward and of the turns' rewards, summed by name.
func (a Attempt) Parts() []Part {
	parts := slices.Clone(a.Reward)
	for _, turn := range a.Turns() {
		for _, part := range turn.Parts {
			if i := slices.IndexFunc(parts, func(p Part) bool { return p.Name == part.Name }); i >= 0 {
				parts[i].Value += part.Value
			} else {
				parts = append(parts, part)
			}
		}
	}
	return parts
}

// Searches counts the searches that were run and shown.
func (a Attempt) Searches() int { return a.Calls(Search) }

// Calls counts the calls of a tool that got a reply.
func (a Attempt) Calls(tool Tool) (n int) {
	for _, turn := range a.Turns() {
		n += len(turn.ran(tool))
	}
	return n
}

// Queries lists those of the searches that were run and shown.
func (a Attempt) Queries() (queries []string) {
	for _, turn := range a.Turns() {
		for _, call := range turn.Searches() {
			queries = append(queries, call.Argument)
		}
	}
	return queries
}
