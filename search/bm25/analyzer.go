package bm25

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/analysis/lang/cjk"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"github.com/blevesearch/bleve/v2/analysis/token/lowercase"
	"github.com/blevesearch/bleve/v2/analysis/token/porter"
	"github.com/blevesearch/bleve/v2/analysis/token/stop"
	boundaries "github.com/blevesearch/bleve/v2/analysis/tokenizer/unicode"
	"golang.org/x/text/unicode/norm"
)

// An analyzer turns words into terms. It is part of the stored format: changing one needs a new formatVersion.
type analyzer struct {
	normalize func(word []byte) []byte
	filters   []analysis.TokenFilter
}

// englishFilters are the steps of Lucene's EnglishAnalyzer.
var englishFilters = []analysis.TokenFilter{
	en.NewPossessiveFilter(),
	lowercase.NewLowerCaseFilter(),
	abridge{},
	stop.NewStopTokensFilter(stopWords()),
	porter.NewPorterStemmer(),
}

var analyzers = map[string]analyzer{
	"english":        {norm.NFC.Bytes, englishFilters},
	"english-folded": {fold, englishFilters},
	// Characters as well as their pairs, or a word of one character could not be found.
	"cjk": {norm.NFKC.Bytes, []analysis.TokenFilter{
		splitHangul{}, cjk.NewCJKBigramFilter(true), lowercase.NewLowerCaseFilter(), abridge{},
	}},
	"plain": {norm.NFC.Bytes, []analysis.TokenFilter{lowercase.NewLowerCaseFilter(), abridge{}}},
}

func analyzerNamed(name string) (analyzer, error) {
	a, isKnown := analyzers[name]
	if !isKnown {
		return a, fmt.Errorf("unknown analyzer %q: use english, english-folded, cjk or plain", name)
	}
	return a, nil
}

// terms takes a word with no space in it, so that a build can remember the answer.
// bleve cannot tokenize the invalid UTF-8 that a model may sample.
func (a analyzer) terms(word string) analysis.TokenStream {
	tokens := boundaries.NewUnicodeTokenizer().Tokenize(a.normalize([]byte(strings.ToValidUTF8(word, " "))))
	for _, filter := range a.filters {
		tokens = filter.Filter(tokens)
	}
	return tokens
}

// stopWords are Lucene's. bleve's longer list would leave nothing to search for
// in a name such as "The Who".
func stopWords() analysis.TokenMap {
	words := analysis.NewTokenMap()
	for word := range strings.FieldsSeq(`a an and are as at be but by for if in into is it no not
		of on or such that the their then there these they this to was will with`) {
		words.AddToken(word)
	}
	return words
}

// abridge replaces a very long token by its hash. Stemming it could take quadratic time.
type abridge struct{}

func (abridge) Filter(tokens analysis.TokenStream) analysis.TokenStream {
	for _, token := range tokens {
		if len(token.Term) > 255 {
			token.Term = fmt.Appendf(nil, "%x", sha256.Sum256(token.Term))
			token.KeyWord = true
		}
	}
	return tokens
}

// splitHangul has Korean paired like Chinese. bleve keeps its words whole, with their particles on.
type splitHangul struct{}

func (splitHangul) Filter(tokens analysis.TokenStream) (split analysis.TokenStream) {
	for _, token := range tokens {
		for start := 0; start < len(token.Term); {
			first, _ := utf8.DecodeRune(token.Term[start:])
			isHangul := unicode.Is(unicode.Hangul, first)
			end := start
			for end < len(token.Term) {
				r, size := utf8.DecodeRune(token.Term[end:])
				if unicode.Is(unicode.Hangul, r) != isHangul {
					break
				}
				end += size
			}
			run := *token
			run.Term = token.Term[start:end:end]
			run.Start, run.End = token.Start+start, token.Start+end
			if isHangul {
				run.Type = analysis.Ideographic
			}
			split = append(split, &run)
			start = end
		}
	}
	return split
}

// CheckAnalyzer refuses a name that is no analyzer's.
func CheckAnalyzer(name string) error {
	_, err := analyzerNamed(name)
	return err
}
