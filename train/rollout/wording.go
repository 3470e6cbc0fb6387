package rollout

import (
	"errors"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
)

// A chatTokenizer can also take the user's wording as it is meant. That of package tokenize is one.
type chatTokenizer interface {
	Trust(text string) string
	BareTemplate() string
	PromptBy(template string, messages []lm.Message) ([]int32, error)
}

// own returns a text of the protocol in which special tokens will be encoded as such. What is filled into it stays text.
func (e *Env) own(wording string) string {
	if tokenizer, can := e.Tokenizer.(chatTokenizer); can {
		return tokenizer.Trust(wording)
	}
	return wording
}

func (e *Env) ownPassages(hits []search.Hit) string {
	return Protocol{Passage: e.own(e.Passage)}.Passages(hits)
}

func (e *Env) encodeOwn(wording string) ([]int32, error) { return e.Tokenizer.Encode(e.own(wording)) }

// prompt renders messages by the protocol's chat template, or else the model's.
func (e *Env) prompt(messages []lm.Message) ([]int32, error) {
	tokenizer, can := e.Tokenizer.(chatTokenizer)
	switch {
	case e.Template == "":
		return e.Tokenizer.Prompt(messages)
	case !can:
		return nil, errors.New("episode.template is set, and this tokenizer takes no other chat template")
	case e.Template == NoTemplate:
		return tokenizer.PromptBy(tokenizer.BareTemplate(), messages)
	}
	return tokenizer.PromptBy(e.Template, messages)
}

const thinkTag = "<think>"

// opensThought reports that the action after t starts inside a thought, as under the templates of DeepSeek-R1 and QwQ.
func (e *Env) opensThought(t *Turn) bool {
	const enough = 16
	end := e.Tokenizer.Decode(t.Observation[max(len(t.Observation)-enough, 0):])
	return strings.HasSuffix(strings.TrimSpace(end), thinkTag)
}

// textAfter is the text of an action, with the tag that its context has opened for it.
func (e *Env) textAfter(parent *Turn, action []int32) string {
	text := e.Tokenizer.Decode(action)
	if e.opensThought(parent) && !strings.HasPrefix(strings.TrimSpace(text), thinkTag) {
		return thinkTag + text
	}
	return text
}

// tokensAfter undoes textAfter.
func (e *Env) tokensAfter(parent *Turn, text string) ([]int32, error) {
	if e.opensThought(parent) {
		text = strings.TrimPrefix(text, thinkTag)
	}
	return e.Tokenizer.Encode(text)
}
