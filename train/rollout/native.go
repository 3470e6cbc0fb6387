package rollout

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/thought"
)

// readNative finds an action's calls, or else takes it as the answer.
func (e *Env) readNative(t *Turn) error {
	t.IsNative = true
	t.Call = Call{Tool: Invalid}
	refuse := func(cause string) { t.Made = append(t.Made, Exchange{Call: Call{Tool: Invalid}, Fault: cause}) }
	switch {
	case t.Action.Finish == lm.TokenLimit:
		refuse("the reply was too long, and was cut off")
		return nil
	case strings.HasPrefix(strings.TrimSpace(t.Text), thought.Opening) && !strings.Contains(t.Text, thought.Closing):
		refuse("the thought was never closed")
		return nil
	}
	f, err := e.framing()
	if err != nil {
		return err
	}
	reply := afterThought(t.Text)
	for i, written := range f.form.Read(reply, e.schemasByName()) {
		switch call, err := e.accept(written); {
		case i >= e.ParallelCalls:
			refuse(fmt.Sprint("a reply may make at most ", english.Plural(e.ParallelCalls, "call", "")))
		case err != nil:
			refuse(err.Error())
		default:
			t.Made = append(t.Made, Exchange{Call: call})
			if t.Call.Tool == Invalid {
				t.Call = call
			}
		}
	}
	if t.Made == nil {
		t.Call = Call{Answer, answerIn(reply)}
	}
	return nil
}

// afterThought returns what a stock server would look for calls in, and give as the content.
func afterThought(text string) string {
	if _, reply, hasThought := strings.Cut(text, thought.Closing); hasThought {
		return reply
	}
	return text
}

// answerIn is the whole reply, unless that marks its answer with tags, as a proposer's and that of verl's prompts do.
func answerIn(reply string) string {
	if strings.Contains(reply, Answer.opening()) && strings.Contains(reply, Answer.closing()) {
		return (&Turn{Text: reply}).Field(string(Answer))
	}
	return strings.TrimSpace(reply)
}

// runCall replies to one call of a native action, which has a turn to itself for the while.
func (e *Env) runCall(ctx context.Context, alone *Turn, _ int) error { return e.reply(ctx, alone) }

// replyToEach has all of a native action's calls answered at once, and shows their results in order.
func (e *Env) replyToEach(ctx context.Context, t *Turn, reply func(ctx context.Context, alone *Turn, place int) error) error {
	calls := make([]Turn, len(t.Made))
	unanswered := make([]error, len(calls))
	err := Each(ctx, len(calls), func(ctx context.Context, i int) error {
		calls[i] = Turn{Parent: t.Parent, Seed: t.Seed.Derive("call", i), Call: t.Made[i].Call}
		if t.Made[i].Tool == Invalid {
			return e.refuse(&calls[i], t.Made[i].Fault)
		}
		err := reply(ctx, &calls[i], i)
		if errors.Is(err, lm.ErrNoReply) { // which must not cancel the other calls, or timing would decide what is cached
			unanswered[i] = err
			return nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := cmp.Or(unanswered...); err != nil {
		return err
	}
	var results []string
	for i, call := range calls {
		results = append(results, call.reply)
		t.Made[i].Hits, t.Made[i].Uncut = call.Hits, call.Uncut
		t.Hits = append(t.Hits, call.Hits...)
		t.Uncut = append(t.Uncut, call.Uncut...)
		t.Trimmed = t.Trimmed || call.Trimmed
		t.opened = cmp.Or(call.opened, t.opened)
	}
	observation, err := e.resultsOf(results...)
	t.Observation = e.closeBefore(t, observation)
	return err
}

// actNatively makes a turn of a demonstration's action. One that was written with tags is put in the chat template's own form.
func (e *Env) actNatively(parent *Turn, action string, isTagged bool) (t *Turn, err error) {
	if _, err := e.framing(); err != nil {
		return nil, err
	}
	t = &Turn{Parent: parent}
	if isTagged {
		if action, err = e.untag(parent, action); err != nil {
			return nil, err
		}
		t.Action.Tokens, err = e.Tokenizer.Encode(action)
	} else {
		t.Action.Tokens, err = e.tokensAfter(parent, action)
	}
	if err != nil {
		return nil, err
	}
	t.Action.Tokens = append(t.Action.Tokens, e.EndOfReply...)
	t.Text = thought.Whole(e.Tokenizer, parent.Observation, t.Action.Tokens)
	return t, e.readNative(t)
}

func (e *Env) untag(parent *Turn, action string) (string, error) {
	call := e.parseCall(action)
	if call.Tool == Invalid {
		return "", errors.New("an action must hold the tags of a tool or of an answer")
	}
	if thought.Begun(e.Tokenizer, parent.Observation) == thought.Opening+thought.Closing {
		action = afterThought(action) // since thinking is off
	}
	before, _, _ := strings.Cut(action, call.Tool.closing())
	before = before[:strings.LastIndex(before, call.Tool.opening())]
	switch {
	case call.Tool != Answer:
		return e.writeAction(strings.TrimSpace(before), call)
	case strings.TrimSpace(afterThought(before)) == "":
		return e.writeAction(strings.TrimSpace(before + call.Argument))
	}
	return e.writeAction(strings.TrimSpace(action)) // which says more than its answer, as a proposer's does
}
