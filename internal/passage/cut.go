package passage

import (
	"strings"
	"unicode"
)

const (
	mostWords = 100  // as in DPR's Wikipedia
	mostBytes = 1200 // for scripts that have no spaces
)

// Cut parts prose into passages, between paragraphs or sentences where it can. Only the white space between them is lost.
func Cut(text string) (passages []string) {
	for text = strings.TrimSpace(text); text != ""; {
		end := firstEnd(text)
		passages = append(passages, strings.TrimSpace(text[:end]))
		text = strings.TrimSpace(text[end:])
	}
	return passages
}

func firstEnd(text string) int {
	words := 0
	afterSpace := true
	for at, r := range text {
		if afterSpace && !unicode.IsSpace(r) {
			words++
		}
		afterSpace = unicode.IsSpace(r)
		if words <= mostWords && at < mostBytes {
			continue
		}
		for _, gap := range []string{"\n\n", ".\n", ". ", "。", "\n", " "} {
			if last := strings.LastIndex(text[:at], gap); last >= at/2 {
				return last + len(gap)
			}
		}
		return at
	}
	return len(text)
}
