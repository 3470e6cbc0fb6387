// Package rollout plays episodes in which a model thinks, searches and answers.
//
// Episodes form a tree of turns, so a fork costs nothing.
// What was sampled is never decoded and encoded again, and whether a token is trained
// follows from the field that holds it, not from what it spells.
package rollout

import (
	"slices"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
)

// A Turn is one action of the policy and the reply to it. The root of a tree has no
// action, and holds the prompt as its observation.
type Turn struct {
	Parent *Turn
	Seed   lm.Seed // follows from the turn's place in its tree

	Action lm.Completion // as sampled: the only tokens ever trained
	Text   string        // of the action, after any part of a thought that its context ends with
	Call   Call          // the first that can be run, if it makes several
	// IsNative says that the action is a whole message of the assistant, under the native protocol.
	IsNative bool
	// Made lists a native action's calls. Hits and Uncut then join theirs.
	Made []Exchange
	// EndLeftOut says that the action's end token, though it is trained, is no part of the context
	// that follows: a model reads what comes after that token as another document.
	EndLeftOut bool

	Hits        []search.Hit // what the policy really saw
	Uncut       []search.Hit // the passages behind Hits, whole; after a search, one for each
	Trimmed     bool         // whether hits were shortened or left out to fit
	Observation []int32      // context only, forced tokens included
	Forgetting  *Forgetting  // if earlier observations had to make room for this one

	Reward float64 // a process reward, placed on the action's last token
	Parts  []Part  // the terms of Reward that Earn added
	End    EndReason

	forcesAnswer bool   // the observation opens an answer
	failure      error  // of its search
	opened       *book  // by this turn
	reply        string // the text of the observation, while it is being made
}

// An EndReason says why an episode ended. It is empty while the episode goes on.
type EndReason string

// The ways in which an episode ends.
const (
	Answered     EndReason = "answered"
	OutOfTurns   EndReason = "out_of_turns"
	ContextFull  EndReason = "context_full"  // with or without a forced answer
	SearchFailed EndReason = "search_failed" // a simulator gave no usable reply
)

// Earn adds named terms to the turn's reward.
func (t *Turn) Earn(parts ...Part) {
	for _, part := range parts {
		t.Reward += part.Value
		t.Parts = append(t.Parts, part)
	}
}

// Field returns the text between the action's last pair of these tags, or "".
func (t *Turn) Field(tag string) string {
	before := t.Text[:max(strings.LastIndex(t.Text, "</"+tag+">"), 0)]
	if start := strings.LastIndex(before, "<"+tag+">"); start >= 0 {
		return strings.TrimSpace(before[start+len(tag)+2:])
	}
	return ""
}

// Thought returns what the action thinks.
func (t *Turn) Thought() string { return t.Field("think") }

// Searched reports whether the action was a search that was run and shown.
func (t *Turn) Searched() bool { return len(t.Searches()) > 0 }

// Searches returns those of the action that were run and shown.
func (t *Turn) Searches() []Exchange { return t.ran(Search) }

func (t *Turn) ran(tool Tool) []Exchange {
	if t.End != "" || t.forcesAnswer {
		return nil
	}
	return slices.DeleteFunc(t.Exchanges(), func(x Exchange) bool { return x.Tool != tool })
}

// An Exchange is one call of an action, and what it was shown.
type Exchange struct {
	Call
	Fault string       `json:"error,omitempty"` // why a native call is Invalid
	Hits  []search.Hit `json:"hits,omitempty"`
	Uncut []search.Hit `json:"-"`
}

// Exchanges returns the action's calls. With tags there is always one, which may be an answer, or Invalid.
func (t *Turn) Exchanges() []Exchange {
	if t.Made != nil {
		return slices.Clone(t.Made)
	}
	return []Exchange{{Call: t.Call, Hits: t.Hits, Uncut: t.Uncut}}
}

// HasInvalidCall reports whether any of the action's calls cannot be run.
func (t *Turn) HasInvalidCall() bool {
	return slices.ContainsFunc(t.Exchanges(), func(x Exchange) bool { return x.Tool == Invalid })
}

// TakeBackReply leaves the turn as it was before its calls were run.
func (t *Turn) TakeBackReply() {
	t.Hits, t.Uncut, t.Trimmed, t.Observation = nil, nil, false, nil
	t.Forgetting = nil
	for i := range t.Made {
		t.Made[i].Hits, t.Made[i].Uncut = nil, nil
	}
}

// Path returns the turns from the root to t.
func (t *Turn) Path() []*Turn {
	var path []*Turn
	for ; t != nil; t = t.Parent {
		path = append(path, t)
	}
	slices.Reverse(path)
	return path
}

// Tokens returns the context from the prompt to the end of t's observation, with stubs for what has been forgotten.
func (t *Turn) Tokens() []int32 {
	tokens := make([]int32, 0, t.length())
	path, observations := t.observations()
	for i, turn := range path {
		tokens = append(append(tokens, turn.actionInContext()...), observations[i]...)
	}
	return tokens
}

func (t *Turn) actionInContext() []int32 {
	if t.EndLeftOut {
		return t.Action.Tokens[:len(t.Action.Tokens)-1]
	}
	return t.Action.Tokens
}

func (t *Turn) length() (n int) {
	path, observations := t.observations()
	for i, turn := range path {
		n += len(turn.actionInContext()) + len(observations[i])
	}
	return n
}
