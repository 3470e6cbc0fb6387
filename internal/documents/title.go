package documents

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// A title is shown with every hit, so it is kept to a fraction of a passage. These are in characters.
const (
	longestName  = 60 // of a document or a heading
	roomForOuter = 80 // an outer heading is added only while the title stays within this
)

// Shorten cuts a long name, between words where it can.
func Shorten(name string) string {
	letters := []rune(name)
	if len(letters) <= longestName {
		return name
	}
	kept := string(letters[:longestName])
	if space := strings.LastIndex(kept, " "); space > len(kept)/2 {
		kept = kept[:space]
	}
	return strings.TrimRight(kept, " ,;:—–-|") + "…"
}

// Title is the document's title, the section's own heading, and between them as many outer headings as there is room for.
func (s Section) Title(ofDocument string) string {
	headings := ""
	for _, heading := range slices.Backward(s.Headings) {
		longer := ": " + Shorten(heading) + headings
		if headings != "" && utf8.RuneCountInString(ofDocument+longer) > roomForOuter {
			break
		}
		headings = longer
	}
	return ofDocument + headings
}
