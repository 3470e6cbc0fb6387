package reward

import (
	"html"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/dataset"
)

// HoldsEvidence is Holds for one of a question's gold documents, in a corpus that may be cut another way. A hit with
// the document's title also counts if it holds a supporting sentence, or the hop's answer, or most of the document's words.
func HoldsEvidence(hits []search.Hit, q dataset.Question, gold search.Document) bool {
	if Holds(hits, gold) {
		return true
	}
	title := squeeze(gold.Title)
	return title != "" && slices.ContainsFunc(hits, func(hit search.Hit) bool {
		return squeeze(hit.Title) == title && (holdsFact(hit.Text, q, gold) || holdsMost(hit.Text, gold.Text))
	})
}

// holdsFact goes by the answer only where the question names no sentence of the document.
func holdsFact(text string, q dataset.Question, gold search.Document) bool {
	sentences := q.GoldSentences[gold.Title]
	if len(sentences) == 0 {
		return Mentions([]search.Hit{{Document: search.Document{Text: text}}}, answersIn(q, gold)...)
	}
	text = squeeze(text)
	return slices.ContainsFunc(sentences, func(sentence string) bool {
		sentence = squeeze(sentence)
		return sentence != "" && strings.Contains(text, sentence)
	})
}

// answersIn returns the answers of the hops that rest on a document. A question with just one document is its own hop.
func answersIn(q dataset.Question, gold search.Document) (answers []string) {
	if q.HopCount() == 1 && q.MissingGold == 0 {
		return q.Answers
	}
	for _, hop := range q.Hops {
		if hop.Gold != nil && hop.Gold.ID == gold.ID {
			answers = append(answers, hop.Answer)
		}
	}
	return answers
}

// holdsMost counts a word only beside one of its neighbours, since any passage of a page has its commonest words.
func holdsMost(text, paragraph string) bool {
	type pair [2]string
	isInText := map[pair]bool{}
	words := plainWords(text)
	for i := 1; i < len(words); i++ {
		isInText[pair{words[i-1], words[i]}] = true
	}
	words = plainWords(paragraph)
	held := 0
	for i := range words {
		follows := i > 0 && isInText[pair{words[i-1], words[i]}]
		leads := i+1 < len(words) && isInText[pair{words[i], words[i+1]}]
		if follows || leads {
			held++
		}
	}
	return 2*held > len(words)
}

// squeeze leaves out spaces and punctuation, in which copies of Wikipedia differ.
func squeeze(text string) string { return strings.Join(plainWords(text), "") }

// plainWords takes each character of a script without spaces for a word. HotpotQA's titles have HTML's escapes.
func plainWords(text string) (words []string) {
	isBetweenWords := func(r rune) bool { return !unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) }
	text = strings.ToLower(norm.NFC.String(html.UnescapeString(text)))
	for run := range strings.FieldsFuncSeq(text, isBetweenWords) {
		start := 0
		for at := range run {
			if at > 0 && !isInsideAWord(run, at) {
				words = append(words, run[start:at])
				start = at
			}
		}
		words = append(words, run[start:])
	}
	return words
}
