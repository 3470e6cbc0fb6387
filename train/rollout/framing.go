package rollout

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/thought"
	"github.com/forage/forage/train/internal/toolcall"
)

// An episode's history is never given to the chat template again, which could rewrite it. What the template puts around a result
// is taken from a made-up conversation of one call, and appended.

// A converser can give a chat template tools, calls and results. That of package tokenize is one.
type converser interface {
	Quote(text string) string
	Converse(template string, variables map[string]any, messages []map[string]any) ([]int32, error)
}

type object = map[string]any

// A framing is what the native protocol has learned of a chat template.
type framing struct {
	form      toolcall.Form
	mostCalls int     // that the template can write in one reply
	forcing   []int32 // follows a closed action, to make the policy answer
}

type framingKey struct {
	tokenizer                     lm.Tokenizer
	template, thinking, toolError string
}

// framings spares each turn the several renderings that learning one takes.
var framings, _ = lru.New[framingKey, framing](8)

func (e *Env) framing() (f framing, err error) {
	if _, can := e.Tokenizer.(converser); !can || len(e.EndOfReply) != 1 {
		return f, errors.New("episode.protocol=native needs a tokenizer with a chat template and an end token")
	}
	key := framingKey{e.Tokenizer, e.Template, e.Thinking, e.ToolError}
	if known, isKnown := framings.Get(key); isKnown {
		return known, nil
	}
	if f, err = e.learnFraming(); err != nil {
		return f, fmt.Errorf("episode.protocol=native: %w", err)
	}
	framings.Add(key, f)
	return f, nil
}

var (
	someQuestion = object{"role": "user", "content": "?"}
	someCall     = Call{Search, "?"}
)

func (e *Env) learnFraming() (f framing, err error) {
	bare, err := e.render(nil, someQuestion)
	if err != nil {
		return f, err
	}
	listed, err := e.render(object{"tools": e.ToolSchemas()}, someQuestion)
	if err != nil {
		return f, err
	}
	if slices.Equal(bare, listed) {
		return f, errors.New("the chat template does not list tools: use tags, or give episode.template one that does")
	}
	written, err := e.writeAction("", someCall)
	if err != nil {
		return f, err
	}
	reads := func(form toolcall.Form) bool {
		calls := form.Read(withoutThoughts(written), e.schemasByName())
		return len(calls) == 1 && calls[0].Fault == nil && calls[0].Name == string(Search)
	}
	i := slices.IndexFunc(toolcall.Forms, reads)
	if i < 0 {
		return f, fmt.Errorf("the chat template writes a call as %q, which is the form of neither Qwen nor Llama", written)
	}
	hurried := *e
	hurried.Thinking = "off" // or the few tokens of a forced answer would go to a thought
	f.forcing, err = hurried.resultsOf(template.Fill(e.own(e.ToolError), "cause", "there is no room to go on, so answer now"))
	f.form, f.mostCalls = toolcall.Forms[i], math.MaxInt
	if _, refusal := e.writeAction("", someCall, someCall); refusal != nil { // as Llama's gives
		f.mostCalls = 1
	}
	return f, err
}

// forcingNatively closes a thought in advance for a policy that thinks of its own accord, where the template has no switch for that.
func (e *Env) forcingNatively(t *Turn) ([]int32, error) {
	f, err := e.framing()
	if err != nil {
		return nil, err
	}
	forcing := e.closeBefore(t, f.forcing)
	if !strings.Contains(t.Text, thought.Opening) || thought.Begun(e.Tokenizer, forcing) != "" {
		return forcing, nil
	}
	empty, err := e.Tokenizer.Encode(thought.Opening + "\n\n" + thought.Closing + "\n\n")
	return slices.Concat(forcing, empty), err
}

// ToolParser returns vLLM's name for the form in which the chat template writes calls.
func (e *Env) ToolParser() (string, error) {
	f, err := e.framing()
	return f.form.Parser, err
}

func (e *Env) render(more object, messages ...object) ([]int32, error) {
	variables := object{}
	maps.Copy(variables, thought.Variables(e.Thinking))
	maps.Copy(variables, more)
	return e.Tokenizer.(converser).Converse(e.Template, variables, messages) // as framing has checked
}

// promptWithTools lists none if no call would be answered, as in a baseline that does not search.
func (e *Env) promptWithTools(messages []lm.Message) ([]int32, error) {
	if !e.isNative() || e.Turns == 0 {
		return e.prompt(messages)
	}
	if _, err := e.framing(); err != nil {
		return nil, err
	}
	var conversation []object
	for _, m := range messages {
		conversation = append(conversation, object{"role": m.Role, "content": m.Content})
	}
	return e.render(object{"tools": e.ToolSchemas()}, conversation...)
}

func (e *Env) assistant(content string, calls ...Call) object {
	message := object{"role": "assistant", "content": content}
	var list []object
	for _, c := range calls {
		list = append(list, object{"type": "function", "function": object{"name": c.Tool, "arguments": e.argumentsOf(c)}})
	}
	if list != nil {
		message["tool_calls"] = list
	}
	return message
}

// aroundFirstReply renders a reply to some question, and any results. It parts the tokens at the one that closes the reply.
func (e *Env) aroundFirstReply(reply object, results ...object) (prompt, before, after []int32, err error) {
	if prompt, err = e.render(nil, someQuestion); err != nil {
		return nil, nil, nil, err
	}
	whole, err := e.render(object{"add_generation_prompt": len(results) > 0}, slices.Concat([]object{someQuestion, reply}, results)...)
	if err != nil {
		return nil, nil, nil, err
	}
	earlier := len(e.closingsIn(prompt))
	if closings := e.closingsIn(whole); len(closings) > earlier {
		return prompt, whole[:closings[earlier]], whole[closings[earlier]+1:], nil
	}
	return nil, nil, nil, errors.New("the chat template does not close a reply with the tokenizer's eos_token: " +
		"use an instruct model, or name the template's closing token as eos_token in a copy of the model's tokenizer_config.json")
}

func (e *Env) closingsIn(tokens []int32) (places []int) {
	for i, token := range tokens {
		if token == e.EndOfReply[0] {
			places = append(places, i)
		}
	}
	return places
}

// resultsOf returns all that stands between a closed action and the next, for calls with these results.
func (e *Env) resultsOf(texts ...string) ([]int32, error) {
	var results []object
	for _, text := range texts {
		results = append(results, object{"role": "tool", "name": someCall.Tool, "content": text})
	}
	_, _, after, err := e.aroundFirstReply(e.assistant("", someCall), results...)
	return after, err
}

// writeAction returns what the policy would write for a message, without the token that closes it.
func (e *Env) writeAction(content string, calls ...Call) (string, error) {
	prompt, before, _, err := e.aroundFirstReply(e.assistant(content, calls...))
	if err != nil {
		return "", err
	}
	action, follows := strings.CutPrefix(e.Tokenizer.Decode(before), e.Tokenizer.Decode(prompt))
	if !follows {
		return "", errors.New("the chat template starts a finished reply otherwise than it starts a new one")
	}
	return action, nil
}

// isClosed reports whether a native action ends with the token that the chat template ends one with.
func (e *Env) isClosed(t *Turn) bool {
	tokens := t.Action.Tokens
	return e.isNative() && len(tokens) > 0 && slices.Equal(tokens[len(tokens)-1:], e.EndOfReply)
}

// closeBefore closes an action that was cut off, or that ended with another token, ahead of its observation.
func (e *Env) closeBefore(t *Turn, observation []int32) []int32 {
	if e.isClosed(t) {
		return observation
	}
	return slices.Concat(e.EndOfReply, observation)
}
