package rollout

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// A word is a run of letters and digits, or one character of a script that has no spaces.
type word struct {
	stem       string
	start, end int
}

// stemOf stands in for the analyzer of any retriever: it drops case, accents, a plural's s, and all after a word's fifth letter.
func stemOf(text string) string {
	const most = 5
	var stem []rune
	for _, r := range norm.NFD.String(strings.TrimSuffix(strings.ToLower(text), "s")) {
		if !unicode.Is(unicode.Mn, r) && (len(stem) < most || unicode.IsNumber(r)) {
			stem = append(stem, r)
		}
	}
	return string(stem)
}

func wordsOf(text string) (words []word) {
	start := -1
	finish := func(end int) {
		if start >= 0 {
			words = append(words, word{stemOf(text[start:end]), start, end})
		}
		start = -1
	}
	isAlone := false
	for at, r := range text {
		isPart := unicode.In(r, unicode.Letter, unicode.Number, unicode.Mn)
		wasAlone := isAlone
		isAlone = r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hangul, unicode.Hiragana, unicode.Katakana, unicode.Thai)
		if !isPart || isAlone || wasAlone {
			finish(at)
		}
		if isPart && start < 0 {
			start = at
		}
	}
	finish(len(text))
	return words
}

// snippetFor returns the stretch of a text that shows the most of a query's words, within limit bytes. Longer words count for more,
// and the opening wins a tie. A limit of 0 keeps it all.
func snippetFor(query, text string, limit int) string {
	const ellipsis = "… "
	room := limit - len(ellipsis)
	if len(text) <= limit || room < 1 {
		return snippet(text, limit)
	}
	asked := map[string]int{} // the length of the query's word, by its stem
	for _, w := range wordsOf(query) {
		asked[w.stem] = w.end - w.start
	}
	words := wordsOf(text)
	worth := func(from, end int) (bytes int) {
		isShown := map[string]bool{}
		for _, w := range words[from:] {
			if w.end > end {
				break
			}
			if asked[w.stem] > 0 && !isShown[w.stem] {
				isShown[w.stem] = true
				bytes += asked[w.stem]
			}
		}
		return bytes
	}
	best, most := snippet(text, limit), worth(0, limit)
	lead := 0 // the first word of what is shown before a match
	for _, w := range words {
		for w.start-words[lead].start > room/4 {
			lead++
		}
		start := words[lead].start
		if asked[w.stem] == 0 || lead == 0 {
			continue
		}
		if shown := worth(lead, start+room); shown > most {
			best, most = ellipsis+snippet(text[start:], room), shown
		}
	}
	return best
}
