package bm25

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/blevesearch/bleve/v2/analysis/char/asciifolding"
	"github.com/blevesearch/vellum"
	"golang.org/x/text/unicode/norm"
)

// fold gives Latin letters and typographic punctuation their nearest ASCII, as Lucene's ASCIIFoldingFilter does.
func fold(word []byte) []byte {
	folded := asciifolding.New().Filter(norm.NFC.Bytes(word))
	var last rune
	// That filter leaves the apostrophes that count as letters or accents, and the accents for which a letter has no composed form.
	return bytes.Map(func(r rune) rune {
		switch {
		case strings.ContainsRune("ʻʼʾʿ´", r):
			r = '\''
		case last <= unicode.MaxASCII && unicode.Is(unicode.Mn, r):
			return -1
		}
		last = r
		return r
	}, folded)
}

// HelpedByFolding counts the queries with a word that the corpus more often spells with other accents or apostrophes,
// and which the analyzer english-folded would so serve better. It is 0 unless the index's analyzer is english.
func (x *Index) HelpedByFolding(ctx context.Context, queries []string) (helped int, err error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.dictionary == nil {
		return 0, errClosed
	}
	if x.Analyzer() != "english" {
		return 0, nil
	}
	commonest := map[string]int{} // the documents of the commonest spelling, by its folded form
	termsOf := func(query string) (terms []string) {
		for word := range strings.FieldsSeq(query) {
			for _, token := range x.analyzer.terms(word) {
				terms = append(terms, string(token.Term))
			}
		}
		return terms
	}
	for _, query := range queries {
		for _, term := range termsOf(query) {
			commonest[foldTerm([]byte(term))] = 0
		}
	}
	if err := x.countSpellings(ctx, commonest); err != nil {
		return 0, err
	}
	isRarer := func(term string) bool {
		l, _ := x.list(term) // from a dictionary that has just been read whole
		return l.count < commonest[foldTerm([]byte(term))]
	}
	for _, query := range queries {
		if slices.ContainsFunc(termsOf(query), isRarer) {
			helped++
		}
	}
	return helped, nil
}

// foldTerm stems a term again if folding changes it, since an accent can keep an ending from being stemmed.
func foldTerm(term []byte) string {
	if !bytes.ContainsFunc(term, func(r rune) bool { return r > unicode.MaxASCII }) {
		return string(term)
	}
	if folded := analyzers["english-folded"].terms(string(term)); len(folded) == 1 {
		return string(folded[0].Term)
	}
	return string(term)
}

// countSpellings raises each folded form's count to the documents of any term that has that form.
func (x *Index) countSpellings(ctx context.Context, commonest map[string]int) error {
	terms, err := x.dictionary.Iterator(nil, nil)
	for ; err == nil && ctx.Err() == nil; err = terms.Next() {
		term, head := terms.Current()
		if bytes.HasPrefix(term, []byte(titleMark)) {
			continue
		}
		folded := foldTerm(term)
		if most, isAsked := commonest[folded]; isAsked {
			commonest[folded] = max(most, listAt(x.postings, head).count)
		}
	}
	if err == nil || errors.Is(err, vellum.ErrIteratorDone) {
		return ctx.Err()
	}
	return err
}
