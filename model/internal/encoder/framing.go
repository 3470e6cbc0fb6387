package encoder

import (
	"errors"
	"slices"
	"strings"

	"github.com/forage/forage/tokenize"
)

// A Framer tokenises texts for an encoder. Their spellings of special tokens stay text.
type Framer struct {
	tokenizer     *tokenize.Tokenizer
	lowersCase    bool
	before, after []int32 // what the tokenizer puts around a text, such as [CLS] and [SEP]
}

// NewFramer finds the tokenizer's frame.
func NewFramer(t *tokenize.Tokenizer, lowersCase bool) (Framer, error) {
	bare, bareErr := t.Encode("a")
	framed, framedErr := t.EncodeDocument("a")
	if err := errors.Join(bareErr, framedErr); err != nil {
		return Framer{}, err
	}
	if len(bare) == 0 || len(framed) == len(bare) {
		return Framer{}, errors.New("its tokenizer.json adds no token to a text, such as [CLS] or <|endoftext|>, so it is no encoder's")
	}
	start := slices.Index(framed, bare[0])
	return Framer{t, lowersCase, framed[:start], framed[start+len(bare):]}, nil
}

// LeastLimit leaves room for a token of each of a pair.
func (f Framer) LeastLimit() int { return len(f.before) + 2*len(f.after) + 2 }

func (f Framer) encode(text string) ([]int32, error) {
	if f.lowersCase {
		text = strings.ToLower(text)
	}
	return f.tokenizer.Encode(text)
}

// One cuts a text to the limit, and keeps its frame.
func (f Framer) One(text string, limit int) (framed Text, wasCut bool, err error) {
	tokens, err := f.encode(text)
	kept := min(len(tokens), limit-len(f.before)-len(f.after))
	return Text{Tokens: slices.Concat(f.before, tokens[:kept], f.after)}, kept < len(tokens), err
}

// Pair joins two texts as BERT takes them. The longer is cut first, as in transformers.
func (f Framer) Pair(first, second string, limit int) (Text, error) {
	a, firstErr := f.encode(first)
	b, secondErr := f.encode(second)
	room := limit - len(f.before) - 2*len(f.after)
	shorter, longer := &a, &b
	if len(a) > len(b) {
		shorter, longer = &b, &a
	}
	*shorter = (*shorter)[:min(len(*shorter), room/2)]
	*longer = (*longer)[:min(len(*longer), room-len(*shorter))]
	return Text{slices.Concat(f.before, a, f.after, b, f.after), len(b) + len(f.after)}, errors.Join(firstErr, secondErr)
}
