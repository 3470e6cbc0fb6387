package rollout

import (
	"context"
	"errors"
	"fmt"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
)

// A Demonstration is an episode to imitate. It holds no tokens, so it suits
// any model and protocol. A Record can be read as one.
type Demonstration struct {
	ID       records.Text     `json:"id,omitempty"`
	Question string           `json:"question,omitempty"`
	Document *search.Document `json:"document,omitempty"` // in place of a question, for a proposer
	Turns    []Move           `json:"turns"`
	// Hits are what the question itself found, for a prompt that holds {passages}.
	Hits []search.Hit `json:"hits,omitempty"`
	// Protocol is native if the actions are in a chat template's own form, as in the record of such an episode. Tags suit any protocol.
	Protocol string `json:"protocol,omitempty"`
	// Prompt is the question's own, for a protocol that takes prompts from the data.
	Prompt []dataset.Message `json:"own_prompt,omitempty"`
	// Messages, in place of a question and turns, is a conversation whose last message is imitated.
	Messages []lm.Message `json:"messages,omitempty"`
}

// A Move is an action and, if that is a search, what it found.
type Move struct {
	Action string       `json:"action"`
	Hits   []search.Hit `json:"hits,omitempty"`
	Calls  []Exchange   `json:"calls,omitempty"` // with the hits of each, if a native action makes several
}

// ReadDemonstrations replays each demonstration in a file as if it had been sampled.
func (e *Env) ReadDemonstrations(ctx context.Context, path string) (attempts []Attempt, err error) {
	err = records.Read(path, func(d Demonstration, _ int) error {
		attempt, err := e.replay(ctx, d)
		attempts = append(attempts, attempt)
		return err
	})
	if err == nil && len(attempts) == 0 {
		err = fmt.Errorf("%s holds no demonstrations", path)
	}
	return attempts, err
}

func (e *Env) replay(ctx context.Context, d Demonstration) (Attempt, error) {
	if d.Messages != nil && d.Turns == nil {
		return e.converse(d)
	}
	if d.Question == "" && d.Document == nil || len(d.Turns) == 0 {
		return Attempt{}, errors.New(`a demonstration needs a "question" and "turns", or "messages"; ` +
			`forage synth demos makes them from questions`)
	}
	task := &Task{Question: dataset.Question{ID: string(d.ID), Text: d.Question, Prompt: d.Prompt}}
	if d.Document != nil {
		var err error
		if e, task, err = e.Proposing(*d.Document); err != nil {
			return Attempt{}, err
		}
	}
	if d.Hits != nil {
		reader := *e
		reader.Searcher = foundBefore(d.Hits)
		e = &reader
	}
	root, err := e.Root(ctx, task, 0)
	if err != nil {
		return Attempt{}, err
	}
	last := root
	for i, move := range d.Turns {
		if last, err = e.act(last, move.Action, d.Protocol); err != nil {
			return Attempt{}, fmt.Errorf("turn %d: %w", i+1, err)
		}
		switch isLast := i == len(d.Turns)-1; {
		case isLast && last.Call.Tool == Answer:
			last.End = Answered
		case isLast || last.Call.Tool == Answer || last.HasInvalidCall():
			err = fmt.Errorf("turn %d is out of place: every action but the last must call one of episode.tools, "+
				"and the last must be an answer", i+1)
		case len(last.Made) > 1 && len(last.Made) != len(move.Calls):
			err = fmt.Errorf(`turn %d makes %d calls, and needs the "hits" of each in "calls"`, i+1, len(last.Made))
		case len(last.Made) > 1:
			err = e.replyToEach(ctx, last, func(_ context.Context, alone *Turn, place int) error {
				return e.show(alone, move.Calls[place].Hits)
			})
		case last.IsNative:
			err = e.replyToEach(ctx, last, func(_ context.Context, alone *Turn, _ int) error { return e.show(alone, move.Hits) })
		default:
			err = e.show(last, move.Hits)
		}
		if err == nil && last.End == "" {
			err = e.forget(last)
		}
		if err != nil {
			return Attempt{}, err
		}
	}
	return e.imitate(task, last)
}

// foundBefore stands for the index in a replay.
type foundBefore []search.Hit

func (hits foundBefore) Search(context.Context, string, int) ([]search.Hit, error) { return hits, nil }

// act makes a turn of an action that was written under some protocol.
func (e *Env) act(parent *Turn, action, protocol string) (t *Turn, err error) {
	switch {
	case e.isNative():
		return e.actNatively(parent, action, protocol != Native)
	case protocol == Native:
		return nil, errors.New("the episode was played with native tool calls: set episode.protocol=native")
	}
	t = &Turn{Parent: parent, Text: action, Call: e.parseCall(action)}
	t.Action.Tokens, err = e.tokensAfter(parent, action)
	return t, err
}

// show gives a call the hits that it once had.
func (e *Env) show(t *Turn, hits []search.Hit) error {
	switch {
	case t.Call.Tool == Search:
		return e.list(t, t.Call.Argument, hits)
	case e.Offers(t.Call.Tool):
		return e.observe(t, hits)
	}
	return e.observeOwn(t, hits)
}

func (e *Env) converse(d Demonstration) (_ Attempt, err error) {
	n := len(d.Messages) - 1
	switch {
	case n < 1 || d.Messages[n].Role != "assistant" || d.Messages[n].Content == "":
		return Attempt{}, errors.New(`"messages" must hold a request, and end with the assistant's reply`)
	case len(e.EndOfReply) == 0:
		return Attempt{}, errors.New("the model's tokenizer names no end token, so it cannot learn to end a reply")
	}
	last := &Turn{Parent: &Turn{}, Text: d.Messages[n].Content}
	if last.Parent.Observation, err = e.prompt(d.Messages[:n]); err != nil {
		return Attempt{}, err
	}
	if last.Action.Tokens, err = e.tokensAfter(last.Parent, last.Text); err != nil {
		return Attempt{}, err
	}
	last.Action.Tokens = append(last.Action.Tokens, e.EndOfReply...)
	return e.imitate(&Task{Question: dataset.Question{ID: string(d.ID)}}, last)
}

func (e *Env) imitate(task *Task, last *Turn) (Attempt, error) {
	longest := 0
	for _, turn := range last.Path()[1:] {
		longest = max(longest, turn.Parent.length()+len(turn.Action.Tokens))
	}
	if longest > e.Context {
		return Attempt{}, fmt.Errorf("the episode has %d tokens, more than the context of %d: raise episode.context",
			longest, e.Context)
	}
	return Attempt{Task: task, First: last.Path()[1], Last: last}, nil
}
