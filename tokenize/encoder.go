package tokenize

// #cgo LDFLAGS: -L${SRCDIR}/../third_party/build
import "C"

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/daulet/tokenizers"
)

// The native library takes C strings, so it cannot be given a NUL, and it cannot be
// told which parts of a string may hold special tokens. Text therefore crosses over
// escaped, and a normalizer that we put first undoes the escapes. That normalizer runs
// after special tokens are cut out and before all else, so the model sees the original
// text in one piece. The escapes are made of Unicode noncharacters.
const (
	mark     = "\uFDD0" // starts every escape
	isMark   = "\uFDD1"
	isNUL    = "\uFDD2"
	wedge    = mark + "\uFDD3" // splits a special token's spelling, then vanishes
	sentinel = mark + "\uFDD4" // an added token of our own
)

func escape(text string) string {
	return strings.ReplaceAll(text, mark, mark+isMark)
}

// An encoder turns escaped text into ids.
type encoder struct {
	native   *tokenizers.Tokenizer
	specials spellings
	markup   spellings // those, and the added tokens that look like tags, such as <tool_call>
}

// spellings holds those of some tokens by their first byte.
type spellings [256][]string

func (s *spellings) add(spelling string) { s[spelling[0]] = append(s[spelling[0]], spelling) }

func newEncoder(def *definition) (*encoder, error) {
	e := new(encoder)
	for _, token := range def.AddedTokens {
		if !token.Special {
			if strings.HasPrefix(token.Content, "<") && strings.HasSuffix(token.Content, ">") {
				e.markup.add(token.Content)
			}
			continue
		}
		if utf8.RuneCountInString(token.Content) < 2 { // for a wedge to stand between
			return nil, fmt.Errorf("special token %q is not supported: it must be two characters or more", token.Content)
		}
		e.specials.add(token.Content)
		e.markup.add(token.Content)
	}
	for _, specials := range e.specials { // the longest first
		slices.SortFunc(specials, func(a, b string) int { return len(b) - len(a) })
	}
	data, err := json.Marshal(withEscapes(def))
	if err != nil {
		return nil, err
	}
	if e.native, err = tokenizers.FromBytes(data); err != nil {
		return nil, err
	}
	if err := e.checkIDs(def.AddedTokens); err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

// withEscapes returns the tokenizer.json that reads escaped text.
func withEscapes(def *definition) map[string]any {
	replace := func(pattern, content string) any {
		return map[string]any{"type": "Replace", "pattern": map[string]any{"Regex": pattern}, "content": content}
	}
	// What an escape stands for takes the offset of its first character, because
	// Metaspace treats offset 0 apart.
	normalizers := []any{
		replace(mark+"(?="+isNUL+")", "\x00"),
		replace(wedge+`|(?<=\x00)`+isNUL+"|(?<="+mark+")"+isMark, ""),
	}
	if def.Normalizer != nil {
		normalizers = append(normalizers, def.Normalizer)
	}
	added := append(slices.Clone(def.AddedTokens), addedToken{Content: sentinel})
	// A special token is cut out before normalizing even if it asks otherwise, since a wedge is gone after that.
	for i, token := range added {
		added[i].Normalized = token.Normalized && !token.Special
	}
	return map[string]any{
		"added_tokens":   added,
		"normalizer":     map[string]any{"type": "Sequence", "normalizers": normalizers},
		"pre_tokenizer":  def.sections["pre_tokenizer"],
		"model":          def.sections["model"],
		"post_processor": def.sections["post_processor"],
	}
}

// checkIDs catches a gap before an added token's id, which the library would silently close.
func (e *encoder) checkIDs(tokens []addedToken) error {
	for _, token := range tokens {
		ids, err := e.encode(escape(token.Content), false)
		if err != nil {
			return err
		}
		if !slices.Contains(ids, token.ID) {
			return fmt.Errorf("added token %q is listed with id %d but encodes as %v", token.Content, token.ID, ids)
		}
	}
	return nil
}

func (e *encoder) close() {
	_ = e.native.Close() // never fails
}

// seal stands on both sides of a special token that is to be one. No text can hold it by chance or by design.
var seal = mark + rand.Text()

// trust seals every spelling of a special token in text.
func (e *encoder) trust(text string) string {
	var pairs []string
	for _, specials := range e.specials {
		for _, special := range specials {
			if strings.Contains(text, special) {
				pairs = append(pairs, special, seal+special+seal)
			}
		}
	}
	if pairs == nil {
		return text
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// literal escapes text, and hides every spelling of a special token in it that is not sealed.
func (e *encoder) literal(text string) string {
	parts := strings.Split(text, seal)
	for i := 0; i < len(parts); i += 2 {
		parts[i] = e.specials.hide(parts[i])
	}
	return strings.Join(parts, "")
}

// quote hides all markup in text, and seals the result so that literal leaves it as it is.
func (e *encoder) quote(text string) string {
	hidden := e.markup.hide(text)
	if hidden == e.specials.hide(text) {
		return text
	}
	return seal + hidden + seal
}

func (s *spellings) hide(text string) string {
	text = escape(text)
	var hidden strings.Builder
	copied := 0
	for i := range len(text) {
		startsHere := func(special string) bool { return strings.HasPrefix(text[i:], special) }
		if slices.ContainsFunc(s[text[i]], startsHere) {
			_, width := utf8.DecodeRuneInString(text[i:])
			hidden.WriteString(text[copied : i+width])
			hidden.WriteString(wedge)
			copied = i + width
		}
	}
	return hidden.String() + text[copied:]
}

func (e *encoder) encode(escaped string, postProcess bool) ([]int32, error) {
	escaped = strings.ReplaceAll(escaped, "\x00", mark+isNUL)
	found := e.native.EncodeWithOptions(escaped, postProcess).IDs
	// The binding reports a failure as no tokens, which is also what blank text may
	// give. With the sentinel behind it, only a failure gives none.
	if len(found) == 0 && len(e.native.EncodeWithOptions(escaped+sentinel, false).IDs) == 0 {
		return nil, fmt.Errorf("the tokenizer cannot encode the text that starts %.60q", escaped)
	}
	ids := make([]int32, len(found))
	for i, id := range found {
		ids[i] = int32(id)
	}
	return ids, nil
}
