package local

import (
	"maps"
	"slices"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/internal/thought"
)

// A thinker is a second model's tokenizer under chat.thinking.
type thinker struct {
	*tokenize.Tokenizer
	thinking string
}

func (t thinker) Prompt(messages []lm.Message) ([]int32, error) {
	return t.PromptWith("", thought.Variables(t.thinking), messages)
}

// warnOfIdleThinking is for a setting that is on or off, under a template that gives the same prompt for both.
func (m *Machine) warnOfIdleThinking(key, setting string, tokenizer *tokenize.Tokenizer, template string) {
	if thought.Variables(setting) == nil {
		return
	}
	messages := []lm.Message{{Role: "user", Content: "?"}}
	// A template that fails is reported when the first real prompt is written.
	on, _ := tokenizer.PromptWith(template, thought.Variables("on"), messages)
	off, _ := tokenizer.PromptWith(template, thought.Variables("off"), messages)
	if slices.Equal(on, off) {
		m.warn(key + "=" + setting + " changes nothing, since the chat template has no enable_thinking.")
	}
}

// extraFields returns what a server is sent beside each request. The user's own chat_template_kwargs are kept.
func extraFields(c chat.Settings) map[string]any {
	own, _ := c.Extra.Fields() // which the settings' check has decoded before
	variables := thought.Variables(c.Thinking)
	if variables == nil {
		return own
	}
	const key = "chat_template_kwargs"
	fields, kwargs := map[string]any{}, map[string]any{}
	maps.Copy(fields, own)
	if given, isObject := own[key].(map[string]any); isObject {
		kwargs = given
	}
	maps.Copy(kwargs, variables)
	fields[key] = kwargs
	return fields
}
