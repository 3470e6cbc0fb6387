package bm25

import (
	"strings"

	"github.com/blevesearch/bleve/v2/analysis"
	"github.com/blevesearch/bleve/v2/analysis/lang/en"
	"github.com/blevesearch/bleve/v2/analysis/token/lowercase"
	"github.com/blevesearch/bleve/v2/analysis/token/porter"
	"github.com/blevesearch/bleve/v2/analysis/token/stop"
	"github.com/blevesearch/bleve/v2/analysis/tokenizer/unicode"
	"golang.org/x/text/unicode/norm"
)

// english turns text into terms by the steps of Lucene's EnglishAnalyzer. It is
// part of the stored format: changing it needs a new formatVersion.
var english = &analysis.DefaultAnalyzer{
	Tokenizer: unicode.NewUnicodeTokenizer(),
	TokenFilters: []analysis.TokenFilter{
		en.NewPossessiveFilter(),
		lowercase.NewLowerCaseFilter(),
		stop.NewStopTokensFilter(stopWords()),
		porter.NewPorterStemmer(),
	},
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

// analyzable copies text for the analyzer, which works in place, cannot tokenize
// the invalid UTF-8 that a model may sample, and tells é from e with an accent.
func analyzable(text string) []byte {
	return norm.NFC.Bytes([]byte(strings.ToValidUTF8(text, " ")))
}
