package reward

import (
	"regexp"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
)

// Normalize puts an answer in the form in which answers are compared: lower
// case, without ASCII punctuation or the articles a, an and the, and with single
// spaces. It follows Search-R1's Python to the letter, so that scores compare.
func Normalize(answer string) string {
	return strings.Join(words(answer), " ")
}

// ExactMatch is 1 if the prediction equals a gold answer once both are
// normalised, and otherwise 0.
func ExactMatch(prediction string, gold []string) float64 {
	prediction = Normalize(prediction)
	for _, answer := range gold {
		if prediction == Normalize(answer) {
			return 1
		}
	}
	return 0
}

// SubstringMatch is 1 if the prediction contains a gold answer once both are
// normalised, and otherwise 0. It compares characters: "party" contains "art".
func SubstringMatch(prediction string, gold []string) float64 {
	prediction = Normalize(prediction)
	for _, answer := range gold {
		if strings.Contains(prediction, Normalize(answer)) {
			return 1
		}
	}
	return 0
}

// F1 is the best word-level F1 score of the prediction against any gold answer.
func F1(prediction string, gold []string) float64 {
	predicted := words(prediction)
	best := 0.0
	for _, answer := range gold {
		wanted := words(answer)
		if shared := overlap(predicted, wanted); shared > 0 {
			best = max(best, 2*float64(shared)/float64(len(predicted)+len(wanted)))
		}
	}
	return best
}

// overlap is the size of the intersection of two multisets.
func overlap(a, b []string) int {
	unmatched := make(map[string]int, len(a))
	for _, word := range a {
		unmatched[word]++
	}
	shared := 0
	for _, word := range b {
		if unmatched[word] > 0 {
			unmatched[word]--
			shared++
		}
	}
	return shared
}

func words(answer string) []string {
	// strings.ToLower lacks Python's rules for a final sigma and a dotted I.
	answer = cases.Lower(language.Und).String(answer)
	answer = strings.Map(dropPunctuation, answer)
	return strings.FieldsFunc(blankArticles(answer), isSpace)
}

func dropPunctuation(r rune) rune {
	if strings.ContainsRune("!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", r) {
		return -1
	}
	return r
}

// wordPattern is Python's \w+. Go's own \w and \b know only ASCII.
var wordPattern = regexp.MustCompile(`[\pL\pN]+`)

func blankArticles(text string) string {
	return wordPattern.ReplaceAllStringFunc(text, func(word string) string {
		if word == "a" || word == "an" || word == "the" {
			return " "
		}
		return word
	})
}

// isSpace is Python's str.isspace, which counts the four ASCII separators.
func isSpace(r rune) bool {
	return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f'
}
