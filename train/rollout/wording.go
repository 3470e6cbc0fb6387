package rollout

import (
	"errors"
	"slices"
	"strings"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/internal/thought"
)

// A chatTokenizer can also take the user's wording as it is meant. That of package tokenize is one.
type chatTokenizer interface {
	Trust(text string) string
	BareTemplate() string
	PromptBy(template string, messages []lm.Message) ([]int32, error)
}

// A switchable tokenizer can also tell its template whether to think.
type switchable interface {
	PromptWith(template string, variables map[string]any, messages []lm.Message) ([]int32, error)
}

// own returns a text of the protocol in which special tokens will be encoded as such. What is filled into it stays text.
func (e *Env) own(wording string) string {
	if tokenizer, can := e.Tokenizer.(chatTokenizer); can {
		return tokenizer.Trust(wording)
	}
	return wording
}

func (e *Env) ownPassages(hits []search.Hit) string {
	hits = slices.Clone(hits)
	for i, hit := range hits {
		hits[i].Title, hits[i].Text = e.quote(hit.Title), e.quote(hit.Text)
	}
	return Protocol{Passage: e.own(e.Passage)}.Passages(hits)
}

// quote keeps text from spelling the tokens of native calls and results, which tokenizers do not count as special.
func (e *Env) quote(text string) string {
	if tokenizer, can := e.Tokenizer.(converser); can && e.isNative() {
		return tokenizer.Quote(text)
	}
	return text
}

func (e *Env) encodeOwn(wording string) ([]int32, error) { return e.Tokenizer.Encode(e.own(wording)) }

// prompt renders messages by the protocol's chat template, or else the model's.
func (e *Env) prompt(messages []lm.Message) ([]int32, error) {
	if variables := thought.Variables(e.Thinking); variables != nil && e.Template != NoTemplate {
		tokenizer, can := e.Tokenizer.(switchable)
		if !can {
			return nil, errors.New("episode.thinking is set, and this tokenizer cannot pass it to a chat template")
		}
		return tokenizer.PromptWith(e.Template, variables, messages)
	}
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

// tokensAfter encodes an action, without what its context has begun of it. If that opens a thought and the action has none,
// the thought is closed first, as Qwen's templates close an empty one.
func (e *Env) tokensAfter(parent *Turn, text string) ([]int32, error) {
	begun := thought.Begun(e.Tokenizer, parent.Observation)
	if begun == thought.Opening && !strings.Contains(text, thought.Closing) {
		text = "\n" + thought.Closing + "\n\n" + text
	}
	return e.Tokenizer.Encode(strings.TrimPrefix(text, begun))
}
