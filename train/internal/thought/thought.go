// Package thought is about the reasoning that a chat template starts, or skips, in a model's name.
package thought

import (
	"fmt"
	"strings"

	"github.com/forage/forage/model/lm"
)

// The tags around a thought.
const (
	Opening = "<think>"
	Closing = "</think>"
)

// Variables returns what a chat template is told under a setting that is auto, on or off. That is nil for auto, and for no setting.
func Variables(setting string) map[string]any {
	if setting != "on" && setting != "off" {
		return nil
	}
	return map[string]any{"enable_thinking": setting == "on"}
}

// Check returns an error that starts with the setting's key.
func Check(setting string) error {
	if Variables(setting) == nil && setting != "" && setting != "auto" {
		return fmt.Errorf("thinking is %q, and must be auto, on or off", setting)
	}
	return nil
}

// Begun returns what a context has already written of the reply that follows it. That is the opening tag under the templates of
// Qwen3.5 and DeepSeek-R1, an empty thought where thinking is switched off, and otherwise nothing.
func Begun(tokenizer lm.Tokenizer, context []int32) string {
	const enough = 24
	end := strings.TrimSpace(tokenizer.Decode(context[max(len(context)-enough, 0):]))
	end, isClosed := strings.CutSuffix(end, Closing)
	switch {
	case !strings.HasSuffix(strings.TrimSpace(end), Opening):
		return ""
	case isClosed:
		return Opening + Closing
	}
	return Opening
}

// Whole returns a reply's text after what its context has begun, unless the reply opens a thought of its own.
func Whole(tokenizer lm.Tokenizer, context, reply []int32) string {
	text := tokenizer.Decode(reply)
	if strings.HasPrefix(strings.TrimSpace(text), Opening) {
		return text
	}
	return Begun(tokenizer, context) + text
}

// Without leaves out what a reasoning model thinks before it replies.
func Without(text string) string {
	if _, after, isOver := strings.Cut(text, Closing); isOver || strings.HasPrefix(strings.TrimSpace(text), Opening) {
		return after
	}
	return text
}
