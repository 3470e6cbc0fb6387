package reward

import (
	"math"
	"slices"
	"strings"
	"unicode/utf8"
)

// A bag holds a text's terms in order, repeats included. Sums over a map would round
// differently from run to run.
type bag []string

// bagOf takes terms as scikit-learn's TfidfVectorizer would from the normalised text.
func bagOf(text string) bag {
	terms := strings.FieldsFunc(Normalize(text), isOutsideWords)
	terms = slices.DeleteFunc(terms, func(term string) bool { return utf8.RuneCountInString(term) < 2 })
	slices.Sort(terms)
	return terms
}

func (b bag) count(term string) (n float64) {
	for i, _ := slices.BinarySearch(b, term); i < len(b) && b[i] == term; i++ {
		n++
	}
	return n
}

// cosines compares a document with each gold one. As in StepSearch, the inverse document
// frequencies are those of just these texts.
func cosines(document bag, gold []bag) []float64 {
	all := append([]bag{document}, gold...)
	products, squares := make([]float64, len(all)), make([]float64, len(all))
	counts := make([]float64, len(all))
	for _, term := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(all...)))) {
		holders := 0.0
		for i, b := range all {
			counts[i] = b.count(term)
			holders += min(counts[i], 1)
		}
		idf := math.Log(float64(1+len(all))/(1+holders)) + 1
		for i, count := range counts {
			products[i] += count * counts[0] * idf * idf
			squares[i] += count * count * idf * idf
		}
	}
	for i, product := range products {
		if product > 0 {
			products[i] /= math.Sqrt(squares[0] * squares[i])
		}
	}
	return products[1:]
}
