// Package scripted holds stand-ins for a model and a retriever, for the tests of train.
package scripted

import (
	"slices"
	"strings"

	"github.com/forage/forage/model/lm"
)

// The special tokens, which follow the 256 bytes.
const (
	End int32 = 256 + iota
	System
	User
	Assistant
	firstWord
)

// words are the tokens of several bytes. No tag is one of them, and two run past a tag's end.
var words = []string{"think", "search", "information", "answer", "</", ">\n", ">!"}

// Tokenizer has a token for each byte, and a few longer ones that Encode prefers.
type Tokenizer struct{}

// Encode returns Tokens(text).
func (Tokenizer) Encode(text string) ([]int32, error) { return Tokens(text), nil }

// Decode returns Text(tokens).
func (Tokenizer) Decode(tokens []int32) string { return Text(tokens) }

// Prompt opens each message with its role's token, and ends with the assistant's.
func (Tokenizer) Prompt(messages []lm.Message) (tokens []int32, err error) {
	roles := map[string]int32{"system": System, "user": User}
	for _, m := range messages {
		tokens = append(append(tokens, roles[m.Role]), Tokens(m.Content)...)
	}
	return append(tokens, Assistant), nil
}

// Tokens splits text in the canonical way.
func Tokens(text string) (tokens []int32) {
	for text != "" {
		if i := slices.IndexFunc(words, func(word string) bool { return strings.HasPrefix(text, word) }); i >= 0 {
			tokens = append(tokens, firstWord+int32(i))
			text = text[len(words[i]):]
		} else {
			tokens = append(tokens, int32(text[0]))
			text = text[1:]
		}
	}
	return tokens
}

// Bytes splits text into single bytes, as a model may and Encode would not.
func Bytes(text string) (tokens []int32) {
	for _, b := range []byte(text) {
		tokens = append(tokens, int32(b))
	}
	return tokens
}

// Text joins tokens, leaving out the special ones.
func Text(tokens []int32) string {
	var text strings.Builder
	for _, token := range tokens {
		switch {
		case token < End:
			text.WriteByte(byte(token))
		case token >= firstWord:
			text.WriteString(words[token-firstWord])
		}
	}
	return strings.ToValidUTF8(text.String(), "\uFFFD")
}
