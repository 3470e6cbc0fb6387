package rollout

import (
	"strings"
	"unicode"
)

// A word is a run of letters and digits, or one character of a script that has no spaces.
type word struct {
	text       string // in lower case
	start, end int
}

func wordsOf(text string) (words []word) {
	start := -1
	finish := func(end int) {
		if start >= 0 {
			words = append(words, word{strings.ToLower(text[start:end]), start, end})
		}
		start = -1
	}
	isAlone := false
	for at, r := range text {
		isPart := unicode.IsLetter(r) || unicode.IsNumber(r)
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
	isAsked := map[string]bool{}
	for _, w := range wordsOf(query) {
		isAsked[w.text] = true
	}
	words := wordsOf(text)
	worth := func(from, end int) (bytes int) {
		isShown := map[string]bool{}
		for _, w := range words[from:] {
			if w.end > end {
				break
			}
			if isAsked[w.text] && !isShown[w.text] {
				isShown[w.text] = true
				bytes += len(w.text)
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
		if !isAsked[w.text] || lead == 0 {
			continue
		}
		if shown := worth(lead, start+room); shown > most {
			best, most = ellipsis+snippet(text[start:], room), shown
		}
	}
	return best
}
