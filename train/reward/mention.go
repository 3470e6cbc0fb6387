package reward

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/forage/forage/search"
)

// Mentions reports whether a hit's title or text holds one of the answers, once normalised, without cutting a word.
// Chinese and Japanese have no spaces, and Korean joins particles to its words, so there an answer may start or end anywhere.
func Mentions(hits []search.Hit, answers ...string) bool {
	return slices.ContainsFunc(hits, func(hit search.Hit) bool {
		text := normalizeApart(hit.Title) + " | " + normalizeApart(hit.Text)
		return slices.ContainsFunc(answers, func(answer string) bool { return holdsWhole(text, normalizeApart(answer)) })
	})
}

var blankBrackets = strings.NewReplacer("[", " ", "]", " ", "(", " ", ")", " ", "{", " ", "}", " ", "<", " ", ">", " ", `"`, " ")

// normalizeApart keeps apart what only a bracket or a quotation mark parts, as in NHK(1925).
func normalizeApart(text string) string { return Normalize(blankBrackets.Replace(text)) }

func holdsWhole(text, part string) bool {
	for from := 0; part != ""; from++ {
		offset := strings.Index(text[from:], part)
		if offset < 0 {
			break
		}
		from += offset
		if !isInsideAWord(text, from) && !isInsideAWord(text, from+len(part)) {
			return true
		}
	}
	return false
}

func isInsideAWord(text string, at int) bool {
	before, _ := utf8.DecodeLastRuneInString(text[:at])
	after, _ := utf8.DecodeRuneInString(text[at:])
	return isOfASpacedWord(before) && isOfASpacedWord(after)
}

func isOfASpacedWord(r rune) bool {
	isUnspaced := unicode.In(r, unicode.Han, unicode.Hangul, unicode.Hiragana, unicode.Katakana, unicode.Thai)
	const longVowel = 'ー' // which Unicode puts in no script
	return unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) && !isUnspaced && r != longVowel
}
