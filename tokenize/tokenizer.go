// Package tokenize reads a Hugging Face tokenizer and its chat template.
//
// It links third_party/build/libtokenizers.a, which make builds.
package tokenize

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/model/lm"
)

// A Tokenizer implements [lm.Tokenizer]. All its methods but Close are safe for
// concurrent use.
type Tokenizer struct {
	encoder  *encoder
	bytes    []string // by id; empty for special tokens and unused ids
	added    map[int32]string
	endToken int32
	hasEnd   bool

	dir    string
	config config // whose template is checked only by Prompt, since a model with none can still score text
}

var _ lm.Tokenizer = (*Tokenizer)(nil)

// Load reads tokenizer.json from dir, ignoring its truncation and padding, and
// tokenizer_config.json and chat_template.jinja where they exist.
func Load(dir string) (*Tokenizer, error) {
	config, err := readConfig(dir)
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "tokenizer.json")
	def, err := readDefinition(path)
	if err != nil {
		return nil, err
	}
	def.addMissing(config.AddedTokens)

	t := &Tokenizer{added: map[int32]string{}, dir: dir, config: config}
	for _, token := range def.AddedTokens {
		t.added[token.ID] = token.Content
	}
	if config.EOS != "" {
		t.endToken, t.hasEnd = def.id(string(config.EOS))
		if !t.hasEnd {
			return nil, fmt.Errorf("%s lacks %q, the eos_token of tokenizer_config.json", path, config.EOS)
		}
	}
	if t.bytes, err = tokenBytes(def); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if t.encoder, err = newEncoder(def); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Close frees the native tokenizer.
func (t *Tokenizer) Close() {
	t.encoder.close()
}

// Size is the highest id plus one. A model's output layer may have more rows.
func (t *Tokenizer) Size() int {
	return len(t.bytes)
}

// Bytes returns a token's raw bytes, which need not be UTF-8. It returns nil for
// special tokens and unknown ids.
func (t *Tokenizer) Bytes(id int32) []byte {
	if id < 0 || int(id) >= len(t.bytes) || t.bytes[id] == "" {
		return nil
	}
	return []byte(t.bytes[id])
}

// Spelling is Bytes that spells special tokens too.
func (t *Tokenizer) Spelling(id int32) []byte {
	if content, isAdded := t.added[id]; isAdded {
		return []byte(content)
	}
	return t.Bytes(id)
}

// EndToken returns the eos_token of tokenizer_config.json, if it names one.
func (t *Tokenizer) EndToken() (int32, bool) {
	return t.endToken, t.hasEnd
}

// Encode treats all of text as text: the spelling of a special token does not
// become that token, and nothing is added at either end.
func (t *Tokenizer) Encode(text string) ([]int32, error) {
	return t.encoder.encode(t.encoder.literal(text), false)
}

// EncodeDocument gives what transformers' tokenizer(text) does: spellings of special
// tokens become those tokens, and the post-processor adds its own, such as BOS.
func (t *Tokenizer) EncodeDocument(text string) ([]int32, error) {
	return t.encoder.encode(escape(text), true)
}

// Decode joins the tokens' bytes and leaves out special tokens. Bytes that are not
// UTF-8 become U+FFFD.
func (t *Tokenizer) Decode(tokens []int32) string {
	var text strings.Builder
	for _, id := range tokens {
		text.Write(t.Bytes(id))
	}
	return strings.ToValidUTF8(text.String(), "\uFFFD")
}

// Trust returns text in which the spellings of special tokens will become those tokens, even in Encode and in a message.
// It is for a user's own wording, before other text is filled into it.
func (t *Tokenizer) Trust(text string) string { return t.encoder.trust(text) }

// Quote returns text in which even the added tokens that are not special, such as Qwen's <tool_call>, will stay text.
func (t *Tokenizer) Quote(text string) string { return t.encoder.quote(text) }

// Converse is PromptWith for messages that may have more fields than a role and a content, such as tool_calls.
// The variables may give tools, and turn add_generation_prompt off.
func (t *Tokenizer) Converse(template string, variables map[string]any, messages []map[string]any) ([]int32, error) {
	messages = slices.Clone(messages)
	for i, m := range messages {
		content, _ := m["content"].(string)
		messages[i] = maps.Clone(m)
		messages[i]["content"] = t.encoder.literal(content)
	}
	all := map[string]any{"messages": messages}
	maps.Copy(all, variables)
	return t.PromptWith(template, all, make([]lm.Message, len(messages))) // for which the variable stands in
}

// Prompt gives what transformers' apply_chat_template does with add_generation_prompt,
// except that spellings of special tokens in the messages stay text.
func (t *Tokenizer) Prompt(messages []lm.Message) ([]int32, error) {
	return t.PromptWith("", nil, messages)
}

// PromptBy is Prompt by another chat template than the model's.
func (t *Tokenizer) PromptBy(template string, messages []lm.Message) ([]int32, error) {
	return t.prompt(template, nil, messages)
}

// PromptWith is PromptBy with more variables for the template, such as enable_thinking. An empty template is the model's own.
func (t *Tokenizer) PromptWith(template string, variables map[string]any, messages []lm.Message) ([]int32, error) {
	if template != "" {
		return t.prompt(template, variables, messages)
	}
	if t.config.Template == "" {
		return nil, fmt.Errorf("%s: the model has no chat template: set episode.template to a file that holds one, "+
			"or to none for the bare prompt", t.dir)
	}
	tokens, err := t.prompt(string(t.config.Template), variables, messages)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.dir, err)
	}
	return tokens, nil
}

func (t *Tokenizer) prompt(template string, variables map[string]any, messages []lm.Message) ([]int32, error) {
	if len(messages) == 0 {
		return nil, errors.New("a prompt needs at least one message")
	}
	messages = slices.Clone(messages)
	for i, m := range messages {
		messages[i] = lm.Message{Role: t.encoder.literal(m.Role), Content: t.encoder.literal(m.Content)}
	}
	text, err := t.render(template, variables, messages)
	if err != nil {
		return nil, fmt.Errorf("chat template: %w", err)
	}
	return t.encoder.encode(text, false)
}
