package tokenize

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// maxID keeps a damaged file from asking for a table of gigabytes.
const maxID = 1 << 24

// tokenBytes lists each id's bytes. Special tokens and unused ids have none.
func tokenBytes(def *definition) ([]string, error) {
	decode, err := def.Decoder.compile()
	if err != nil {
		return nil, err
	}
	byID := make(map[int32]string, len(def.Model.Vocab))
	for token, id := range def.Model.Vocab {
		byID[id] = decode(token)
	}
	for _, token := range def.AddedTokens {
		byID[token.ID] = token.Content
		if token.Special {
			byID[token.ID] = ""
		}
	}
	var size int32
	for id := range byID {
		if id < 0 || id > maxID {
			return nil, fmt.Errorf("token id %d is out of range", id)
		}
		size = max(size, id+1)
	}
	table := make([]string, size)
	for id, bytes := range byID {
		table[id] = bytes
	}
	return table, nil
}

// A decoder is the section of tokenizer.json that says how tokens spell their bytes.
type decoder struct {
	Type        string
	Decoders    []decoder               // Sequence
	Replacement string                  // Metaspace
	Pattern     struct{ String string } // Replace
	Content     string                  // Replace
	Prefix      string                  // WordPiece
}

// compile returns the function from one token's spelling to its bytes.
func (d decoder) compile() (func(string) string, error) {
	switch d.Type {
	case "ByteLevel":
		return decodeByteLevel, nil
	case "ByteFallback":
		return decodeByteFallback, nil
	case "Metaspace":
		return strings.NewReplacer(d.Replacement, " ").Replace, nil
	case "Replace":
		if d.Pattern.String == "" {
			return nil, errors.New("the Replace decoder is not supported with a regular expression")
		}
		return strings.NewReplacer(d.Pattern.String, d.Content).Replace, nil
	case "WordPiece":
		return d.decodeWordPiece, nil
	case "Fuse", "Strip":
		// These join a whole text and trim its ends; a token's own bytes stay as they are.
		return chain(nil)
	case "Sequence":
		return chain(d.Decoders)
	case "":
		return nil, errors.New("there is no decoder, so the tokens' bytes are unknown")
	default:
		return nil, fmt.Errorf("the %s decoder is not supported, only ByteLevel, Metaspace, ByteFallback and WordPiece", d.Type)
	}
}

func chain(decoders []decoder) (func(string) string, error) {
	var steps []func(string) string
	for _, d := range decoders {
		step, err := d.compile()
		if err != nil {
			return nil, err
		}
		steps = append(steps, step)
	}
	return func(token string) string {
		for _, step := range steps {
			token = step(token)
		}
		return token
	}, nil
}

// decodeWordPiece puts a space before a token that starts a word.
func (d decoder) decodeWordPiece(token string) string {
	if rest, continues := strings.CutPrefix(token, d.Prefix); continues {
		return rest
	}
	return " " + token
}

// decodeByteFallback turns a token like <0x0A> into its byte.
func decodeByteFallback(token string) string {
	if len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x") && strings.HasSuffix(token, ">") {
		if b, err := hex.DecodeString(token[3:5]); err == nil {
			return string(b)
		}
	}
	return token
}

// byteAlphabet is GPT-2's: a visible Latin-1 character stands for its own byte, and
// the other bytes take the code points from 256 on.
var byteAlphabet = func() map[rune]byte {
	alphabet := make(map[rune]byte, 256)
	spare := rune(256)
	for b := range rune(256) {
		if '!' <= b && b <= '~' || b >= '¡' && b != '\u00AD' {
			alphabet[b] = byte(b)
		} else {
			alphabet[spare] = byte(b)
			spare++
		}
	}
	return alphabet
}()

func decodeByteLevel(token string) string {
	bytes := make([]byte, 0, len(token))
	for _, r := range token {
		b, ok := byteAlphabet[r]
		if !ok {
			return token // spelled as plain text, which is how tokenizers reads it too
		}
		bytes = append(bytes, b)
	}
	return string(bytes)
}
