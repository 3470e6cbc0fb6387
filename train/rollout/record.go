package rollout

import (
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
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
}

// Record flattens the attempt.
func (a Attempt) Record() Record {
	r := Record{
		ID: a.Task.ID, Question: a.Task.Text, Gold: a.Task.Answers, Prompt: a.First.Parent.Tokens(),
		End: a.Last.End, Reward: a.Reward, Excluded: a.Excluded, Failure: a.Failure, Role: a.Role, Continued: a.Continued,
	}
	r.Answer, _ = a.Answer()
	for _, t := range a.Turns() {
		r.Turns = append(r.Turns, TurnRecord{t.Text, t.Call, t.Hits, t.Reward, t.Action.Finish, t.Action.Tokens, t.Observation, t.Parts})
	}
	return r
}
