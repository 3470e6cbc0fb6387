package reward

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/norm"
)

// Normalize puts an answer in the form in which answers are compared: lower
// case, without ASCII punctuation or the articles a, an and the, and with single
// spaces. It follows Search-R1's Python to the letter, so that scores compare.
func Normalize(answer string) string {
	return strings.Join(words(answer), " ")
}

// ExactMatch is [Match.ExactMatch] by Search-R1's rule.
func ExactMatch(prediction string, gold []string) float64 {
	return BySearchR1.ExactMatch(prediction, gold)
}

// SubstringMatch is [Match.SubstringMatch] by Search-R1's rule.
func SubstringMatch(prediction string, gold []string) float64 {
	return BySearchR1.SubstringMatch(prediction, gold)
}

// F1 is [Match.F1] by Search-R1's rule.
func F1(prediction string, gold []string) float64 { return BySearchR1.F1(prediction, gold) }

// A Match is a rule for comparing answers. The empty one is Search-R1's.
// Under every rule, a gold answer that is normalised to nothing matches nothing.
type Match string

// The rules.
const (
	BySearchR1   Match = "search-r1"  // the words of Normalize
	ByHotpotQA   Match = "hotpotqa"   // the same, but yes, no and noanswer earn no partial F1
	ByCharacters Match = "characters" // all characters but punctuation and spaces, for languages that do not space their words
)

// units returns what an answer is compared by.
func (m Match) units(answer string) []string {
	if m == ByCharacters {
		return characters(answer)
	}
	return words(answer)
}

// best returns the highest score against any gold answer that has units.
func (m Match) best(prediction string, gold []string, score func(predicted, wanted []string) float64) (best float64) {
	predicted := m.units(prediction)
	for _, answer := range gold {
		if wanted := m.units(answer); len(wanted) > 0 {
			best = max(best, score(predicted, wanted))
		}
	}
	return best
}

// ExactMatch is 1 if the prediction equals a gold answer once both are normalised, and otherwise 0.
func (m Match) ExactMatch(prediction string, gold []string) float64 {
	return m.best(prediction, gold, func(predicted, wanted []string) float64 { return oneIf(slices.Equal(predicted, wanted)) })
}

// SubstringMatch is 1 if the prediction contains a gold answer once both are
// normalised, and otherwise 0. It compares characters: "party" contains "art".
func (m Match) SubstringMatch(prediction string, gold []string) float64 {
	return m.best(prediction, gold, func(predicted, wanted []string) float64 {
		return oneIf(strings.Contains(strings.Join(predicted, " "), strings.Join(wanted, " ")))
	})
}

// F1 is the best F1 score of the prediction's words, or characters, against those of any gold answer.
func (m Match) F1(prediction string, gold []string) float64 {
	return m.best(prediction, gold, func(predicted, wanted []string) float64 {
		if m == ByHotpotQA && (isYesOrNo(predicted) || isYesOrNo(wanted)) {
			return oneIf(slices.Equal(predicted, wanted))
		}
		return 2 * float64(overlap(predicted, wanted)) / float64(len(predicted)+len(wanted))
	})
}

func isYesOrNo(words []string) bool {
	return len(words) == 1 && (words[0] == "yes" || words[0] == "no" || words[0] == "noanswer")
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}

// characters takes full-width forms for their plain ones.
func characters(answer string) (kept []string) {
	for _, r := range cases.Lower(language.Und).String(norm.NFKC.String(answer)) {
		if !unicode.IsPunct(r) && !isSpace(r) && dropPunctuation(r) == r {
			kept = append(kept, string(r))
		}
	}
	return kept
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

// isOutsideWords is Python's \W, once underscores have gone with the punctuation.
func isOutsideWords(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsNumber(r) }

func blankArticles(text string) string {
	var kept strings.Builder
	kept.Grow(len(text))
	for word := range strings.FieldsFuncSeq(text, isOutsideWords) {
		between, rest, _ := strings.Cut(text, word)
		if word == "a" || word == "an" || word == "the" {
			word = " "
		}
		kept.WriteString(between)
		kept.WriteString(word)
		text = rest
	}
	kept.WriteString(text)
	return kept.String()
}

// isSpace is Python's str.isspace, which counts the four ASCII separators.
func isSpace(r rune) bool {
	return unicode.IsSpace(r) || '\x1c' <= r && r <= '\x1f'
}
