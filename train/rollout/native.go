package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/thought"
	"github.com/forage/forage/train/internal/toolcall"
)

// readNative finds an action's calls, or else takes it as the answer.
func (e *Env) readNative(t *Turn) error {
	f, err := e.framing()
	if err != nil {
		return err
	}
	t.IsNative = true
	t.Call = Call{Tool: Invalid}
	refuse := func(cause string) { t.Made = append(t.Made, Exchange{Call: Call{Tool: Invalid}, Fault: cause}) }
	reply := withoutThoughts(t.Text)
	written := f.form.Read(reply, e.schemasByName())
	if fault := e.faultOf(t, reply, f.form, written); fault != "" {
		refuse(fault)
		return nil
	}
	most := min(e.ParallelCalls, f.mostCalls)
	for i := range written {
		switch call, err := e.accept(written[i]); {
		case i >= most:
			refuse(fmt.Sprint("a reply may make at most ", english.Plural(most, "call", "")))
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

// faultOf says why a whole action is neither calls nor an answer, or is empty.
func (e *Env) faultOf(t *Turn, reply string, form toolcall.Form, calls []toolcall.Call) string {
	switch {
	case t.Action.Finish == lm.TokenLimit:
		return "the reply was too long, and was cut off"
	case strings.Contains(reply, thought.Opening):
		return "the thought was never closed"
	case strings.TrimSpace(reply) == "":
		return "the reply is empty"
	case calls != nil && form.IsWholeReply && reply != t.Text:
		return toolcall.ErrNotAlone.Error()
	case calls == nil && slices.ContainsFunc(e.callable(), func(tool Tool) bool { return tool.isPairedIn(reply) }):
		return "tags call nothing: make a tool call"
	}
	return ""
}

var closedThought = regexp.MustCompile(`(?s)<think>.*?</think>`)

func withoutThoughts(text string) string { return closedThought.ReplaceAllString(text, "") }

// answerIn is the whole reply, unless that marks its answer with tags, as a proposer's and that of verl's prompts do.
func answerIn(reply string) string {
	if Answer.isPairedIn(reply) {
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
	if e.OwnTools[call.Tool].Schema != "" && !json.Valid([]byte(call.Argument)) {
		return "", fmt.Errorf("the tool %s has a schema, so what stands between its tags must be JSON", call.Tool)
	}
	if thought.Begun(e.Tokenizer, parent.Observation) == thought.Opening+thought.Closing {
		action = withoutThoughts(action) // since thinking is off
	}
	before, _, _ := strings.Cut(action, call.Tool.closing())
	before = before[:strings.LastIndex(before, call.Tool.opening())]
	switch {
	case call.Tool != Answer:
		return e.writeAction(strings.TrimSpace(before), call)
	case strings.TrimSpace(withoutThoughts(before)) == "":
		return e.writeAction(strings.TrimSpace(before + call.Argument))
	}
	return e.writeAction(strings.TrimSpace(action)) // which says more than its answer, as a proposer's does
}
