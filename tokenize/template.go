package tokenize

// #include <stdlib.h>
// char *forage_render_template(const char *request);
import "C"

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/forage/forage/model/lm"
)

// generationTag matches transformers' own block, which only marks the assistant's text.
var generationTag = regexp.MustCompile(`(\{%[-+]?\s*)(?:(end)generation|generation)(\s*[-+]?%\})`)

// render gives the text that transformers' apply_chat_template does. native/chat_template.rs is the other half.
func (t *Tokenizer) render(source string, more map[string]any, messages []lm.Message) (string, error) {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(source) // as Jinja does
	source = generationTag.ReplaceAllString(source, "${1}${2}with${3}")
	variables := map[string]any{"messages": messages, "add_generation_prompt": true, "tools": nil, "documents": nil}
	c := t.config
	for name, token := range map[string]spelling{
		"bos_token": c.BOS, "eos_token": c.EOS, "pad_token": c.Pad, "unk_token": c.Unknown,
		"sep_token": c.Separator, "cls_token": c.Class, "mask_token": c.Mask,
	} {
		if token != "" {
			variables[name] = token
		}
	}
	maps.Copy(variables, more)
	request, err := json.Marshal(map[string]any{"source": source, "variables": variables})
	if err != nil {
		return "", err
	}
	sent := C.CString(string(request))
	defer C.free(unsafe.Pointer(sent))
	received := C.forage_render_template(sent)
	defer C.free(unsafe.Pointer(received))
	var reply struct{ Text, Error string }
	if err := json.Unmarshal([]byte(C.GoString(received)), &reply); err != nil {
		return "", err
	}
	if reply.Error != "" {
		return "", errors.New(reply.Error)
	}
	return reply.Text, nil
}

// BareTemplate is a chat template for a base model: the messages with blank lines between them, after whatever starts a document.
func (t *Tokenizer) BareTemplate() string {
	const messages = `{{ messages | map(attribute='content') | join('\n\n') }}`
	document, _ := t.EncodeDocument("a") // if that fails, nothing matches
	// SentencePiece puts a space before a document's first word.
	for _, start := range []string{"", "{{ bos_token }}", "{{ bos_token }} "} {
		tokens, err := t.PromptBy(start+messages, []lm.Message{{Role: "user", Content: "a"}})
		if err == nil && slices.Equal(tokens, document[:min(len(tokens), len(document))]) {
			return start + messages
		}
	}
	return messages
}
