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
// That leaves U+02BC, the apostrophe that counts as a letter.
func fold(word []byte) []byte {
	return asciifolding.New().Filter(bytes.ReplaceAll(norm.NFC.Bytes(word), []byte("\u02bc"), []byte("'")))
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
	byQuery := make([][]string, len(queries))
	commonest := map[string]int{} // the documents of the commonest spelling, by its folded form
	for i, query := range queries {
		for word := range strings.FieldsSeq(query) {
			for _, token := range x.analyzer.terms(word) {
				byQuery[i] = append(byQuery[i], string(token.Term))
				commonest[foldTerm(token.Term)] = 0
			}
		}
	}
	if err := x.countSpellings(ctx, commonest); err != nil {
		return 0, err
	}
	isRarer := func(term string) bool {
		l, _ := x.list(term) // from a dictionary that has just been read whole
		return l.count < commonest[foldTerm([]byte(term))]
	}
	for _, terms := range byQuery {
		if slices.ContainsFunc(terms, isRarer) {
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
