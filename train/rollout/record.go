package rollout

import (
	"encoding/json"
	"errors"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
)

// A Record is an attempt as it is shown and stored.
type Record struct {
	ID        string       `json:"id"`
	Question  string       `json:"question"`
	Gold      []string     `json:"gold,omitempty"`
	Prompt    []int32      `json:"prompt_tokens"`
	Turns     []TurnRecord `json:"turns"`
	Answer    string       `json:"answer"`
	End       EndReason    `json:"end"`
	Reward    []Part       `json:"reward,omitempty"`
	Excluded  bool         `json:"excluded,omitempty"`
	Failure   string       `json:"failure,omitempty"`
	Role      Role         `json:"role,omitempty"`
	Continued bool         `json:"continued,omitempty"`
	Protocol  string       `json:"protocol,omitempty"` // unless it is tags

	Extra     map[string]json.RawMessage `json:"extra,omitempty"`      // of the question
	GoldShown []int                      `json:"gold_shown,omitempty"` // places among the task's gold documents
}

// A TurnRecord is a turn as it is shown and stored.
type TurnRecord struct {
	Action string `json:"action"`
	Call
	Hits              []search.Hit `json:"hits,omitempty"`
	Reward            float64      `json:"reward,omitempty"`
	Finish            lm.Finish    `json:"finish,omitempty"`
	ActionTokens      []int32      `json:"action_tokens"`
	ObservationTokens []int32      `json:"observation_tokens,omitempty"`
	Parts             []Part       `json:"reward_parts,omitempty"`

	Calls        []Exchange  `json:"calls,omitempty"`     // of a native action that made several, or one that is invalid
	GoldHits     []int       `json:"gold_hits,omitempty"` // places among Hits
	ForcesAnswer bool        `json:"forces_answer,omitempty"`
	EndLeftOut   bool        `json:"end_left_out,omitempty"` // the last of ActionTokens is not in the context of later turns
	Forgetting   *Forgetting `json:"forgetting,omitempty"`
	// Advantages has one for each token that was trained, or one for them all if they are equal.
	Advantages            []float32 `json:"advantages,omitempty"`
	ObservationAdvantages []float32 `json:"observation_advantages,omitempty"`
	// The sampler's numbers for each of ActionTokens are there only if a reward hook is shown them.
	LogProbs  []float32 `json:"logprobs,omitempty"`
	Entropies []float32 `json:"entropies,omitempty"`
}

// An Episode is a line of a run's rollouts.
type Episode struct {
	Group   int  `json:"group"`
	Dropped bool `json:"dropped,omitempty"` // played, but not handed to the loop
	Record
}

// Record flattens the attempt. reward.Record also marks its gold documents.
func (a Attempt) Record() Record {
	r := Record{
		ID: a.Task.ID, Question: a.Task.Text, Gold: a.Task.Answers, Prompt: a.First.Parent.Tokens(), Extra: a.Task.Extra,
		End: a.Last.End, Reward: a.Reward, Excluded: a.Excluded, Failure: a.Failure, Role: a.Role, Continued: a.Continued,
	}
	r.Answer, _ = a.Answer()
	if a.Last.IsNative {
		r.Protocol = Native
	}
	position := len(r.Prompt)
	for _, t := range a.Turns() {
		observationStart := position + len(t.Action.Tokens)
		end := observationStart + len(t.Observation)
		r.Turns = append(r.Turns, TurnRecord{
			Action:                t.Text,
			Call:                  t.Call,
			Calls:                 t.callsToRecord(),
			Hits:                  t.Hits,
			Reward:                t.Reward,
			Finish:                t.Action.Finish,
			ActionTokens:          t.Action.Tokens,
			ObservationTokens:     t.Observation,
			Parts:                 t.Parts,
			ForcesAnswer:          t.forcesAnswer,
			EndLeftOut:            t.EndLeftOut,
			Forgetting:            t.Forgetting,
			Advantages:            a.advantagesBetween(position, observationStart),
			ObservationAdvantages: a.advantagesBetween(observationStart, end),
		})
		position = end
	}
	return r
}

// callsToRecord leaves out a single call of which the turn's own fields say all.
func (t *Turn) callsToRecord() []Exchange {
	if len(t.Made) == 1 && t.Made[0].Fault == "" {
		return nil
	}
	return slices.Clone(t.Made)
}

// advantagesBetween lists those of the trained tokens from start up to end, or just one if they are all equal.
func (a Attempt) advantagesBetween(start, end int) (list []float32) {
	for position := start; position < end; position++ {
		if advantage, isTrained := a.Advantages[position]; isTrained {
			list = append(list, advantage)
		}
	}
	if list != nil && slices.Min(list) == slices.Max(list) {
		return list[:1]
	}
	return list
}

// Attempt restores enough to score a record again. A task of nil is made from the record, and has no gold documents.
func (r Record) Attempt(task *Task) (Attempt, error) {
	if len(r.Turns) == 0 {
		return Attempt{}, errors.New("the episode has no turns")
	}
	if task == nil {
		task = &Task{Question: dataset.Question{ID: r.ID, Text: r.Question, Answers: r.Gold, Extra: r.Extra}}
	}
	last := &Turn{Observation: r.Prompt}
	for i, gold := range task.Gold {
		if slices.Contains(r.GoldShown, i) {
			last.Uncut = append(last.Uncut, search.Hit{Document: gold})
		}
	}
	for _, t := range r.Turns {
		action := lm.Completion{Tokens: t.ActionTokens, Finish: t.Finish, LogProbs: t.LogProbs, Entropies: t.Entropies}
		last = &Turn{
			Parent: last, Action: action, Text: t.Action, Call: t.Call,
			Hits: t.Hits, Uncut: t.Hits, Observation: t.ObservationTokens, Reward: t.Reward, Parts: t.Parts,
			EndLeftOut: t.EndLeftOut && len(t.ActionTokens) > 0, forcesAnswer: t.ForcesAnswer, Forgetting: t.Forgetting,
			IsNative: r.Protocol == Native, Made: slices.Clone(t.Calls),
		}
		for i, call := range last.Made {
			last.Made[i].Uncut = call.Hits
		}
	}
	last.End = r.End
	return Attempt{
		Task: task, First: last.Path()[1], Last: last,
		Reward: r.Reward, Excluded: r.Excluded, Failure: r.Failure, Role: r.Role, Continued: r.Continued,
	}, nil
}
