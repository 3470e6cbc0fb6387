package quiz

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/jdkato/prose/v3/segment"
	"github.com/jdkato/prose/v3/tag"
	"github.com/jdkato/prose/v3/tokenize"
)

// A word has a part of speech, as a tag of the Penn Treebank.
type word struct {
	text, tag string
	isGlued   bool // to the word before it, with no space
}

func (w word) lower() string { return strings.ToLower(w.text) }

// is reports whether the word is one of some, which are in lower case and parted by spaces.
func (w word) is(some string) bool { return isAmong(w.lower(), some) }

func (w word) isTagged(some string) bool { return isAmong(w.tag, some) }

func isAmong(text, some string) bool {
	for one := range strings.FieldsSeq(some) {
		if one == text {
			return true
		}
	}
	return false
}

const (
	nouns       = "NN NNS NNP NNPS"
	properNouns = "NNP NNPS"
	plurals     = "NNS NNPS"
	adjectives  = "JJ JJR JJS"
	finiteVerbs = "VBD VBZ VBP MD"
	adverbs     = "RB RBR RBS"
)

// isCode tells an identifier, such as os.getcwd() or LD_PRELOAD.
func (w word) isCode() bool { return identifier.MatchString(w.text) }

var identifier = regexp.MustCompile(`^[\w.]*(\w\(\)|[A-Za-z]_\w+|_[A-Za-z]\w*|[a-z]{2}\.[A-Za-z]{2,}|[a-z][A-Z][a-z]+[A-Z]\w*)$`)

func (w word) isCapitalised() bool {
	first, _ := utf8.DecodeRuneInString(w.text)
	return unicode.IsUpper(first)
}

func (w word) isProper() bool {
	return w.isTagged(properNouns) && (w.isCapitalised() || w.isCode()) && !isMonth(w)
}

type phrase []word

func (p phrase) String() string {
	var text strings.Builder
	for i, w := range p {
		if i > 0 && !w.isGlued {
			text.WriteByte(' ')
		}
		text.WriteString(w.text)
	}
	return text.String()
}

// capitalised leaves an identifier as it is.
func (p phrase) capitalised() string {
	text := p.String()
	first, size := utf8.DecodeRuneInString(text)
	if p.at(0).isCode() {
		return text
	}
	return string(unicode.ToUpper(first)) + text[size:]
}

// at is the empty word beyond either end.
func (p phrase) at(i int) word {
	if i < 0 || i >= len(p) {
		return word{}
	}
	return p[i]
}

func (p phrase) last() word { return p.at(len(p) - 1) }

func (p phrase) has(some string) bool {
	return slices.ContainsFunc(p, func(w word) bool { return w.is(some) })
}

func (p phrase) hasTag(some string) bool {
	return slices.ContainsFunc(p, func(w word) bool { return w.isTagged(some) })
}

// A reader turns prose into sentences of tagged words.
type reader struct {
	segmenter *segment.Segmenter
	tokenizer *tokenize.Tokenizer
	tagger    *tag.Tagger
}

func newReader() (r reader, err error) {
	r.tokenizer = tokenize.New()
	if r.segmenter, err = segment.New(); err != nil {
		return r, err
	}
	r.tagger, err = tag.New()
	return r, err
}

var (
	// An aside is in brackets after a space, which those of a call are not, or is the mark of a footnote.
	aside         = regexp.MustCompile(`\s+\([^()]*\)|\s*\[[^\[\]]{1,20}\]`)
	wholeSentence = regexp.MustCompile(`[.:]["”]?$`)
	dash          = strings.NewReplacer("—", " ; ", " – ", " ; ")
)

// sentences leaves out what does not end as one, such as a heading or a line of code.
func (r reader) sentences(text string) (all []phrase) {
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		paragraph = strings.Join(strings.Fields(paragraph), " ")
		paragraph = dash.Replace(aside.ReplaceAllString(paragraph, ""))
		for _, sentence := range r.segmenter.SegmentText(paragraph) {
			if wholeSentence.MatchString(sentence) {
				all = append(all, r.words(sentence))
			}
		}
	}
	return all
}

func (r reader) words(sentence string) (p phrase) {
	var tokens []tag.Token
	for _, token := range r.tokenizer.Tokenize(sentence) {
		if n := len(tokens); n > 0 && tokens[n-1].End() == token.Start && closesACall(tokens[n-1].Text, token.Text) {
			tokens[n-1].Text += token.Text
		} else {
			tokens = append(tokens, token)
		}
	}
	r.tagger.TagTokens(tokens)
	for i, token := range tokens {
		p = append(p, word{token.Text, token.Tag, i > 0 && tokens[i-1].End() == token.Start})
	}
	for i := range p {
		p[i].tag = p.correctedTag(i)
	}
	return p
}

// correctedTag mends the tagger's commonest mistakes, which are over words that it has never seen.
func (p phrase) correctedTag(i int) string {
	w := p[i]
	isInner := i > 0 && !p[i-1].isTagged("`` : .")
	switch {
	case w.isCode(), w.isCapitalised() && w.isTagged("GW FW UH ADD"):
		return "NNP"
	case w.isCapitalised() && isInner && w.isTagged("NN VB VBD VBG VBN VBP VBZ RB"):
		return "NNP"
	case w.isGlued && w.is("'s ’s") && p.at(i-1).isTagged(nouns):
		return "POS"
	}
	return w.tag
}

func closesACall(before, token string) bool { return token == ")" && strings.HasSuffix(before, "(") }
