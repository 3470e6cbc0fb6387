// Package quiz makes questions from English prose by rule, with no language model. It tags the words of a sentence, finds its
// subject, verb and objects, and moves one of them to the front as who, when, how many or what. A sentence that it cannot make
// out gives no question.
package quiz

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// A Kind is that of an answer.
type Kind int

// The kinds.
const (
	Name Kind = iota
	Date
	Number
	Thing
	Alias  // another name for something
	Reason // a cause, a purpose or a means
)

// A Question can be answered from the passage that it was made of.
type Question struct {
	Text, Answer string
	Kind         Kind
	// Description stands for the answer in another question, as "the one who founded Bath". It is empty unless that is a name.
	Description string
	// Names are the noun phrases of Text that are just a name, each as it is written there.
	Names []string
}

// A Writer makes questions. It is safe for concurrent use once it has studied its passages.
type Writer struct {
	reader  reader
	lexicon lexicon
}

// New returns a writer that has studied nothing.
func New() (*Writer, error) {
	r, err := newReader()
	return &Writer{r, newLexicon()}, err
}

// Study learns from a passage which words are verbs, and which names are of people and of places. It returns the passage's names.
func (w *Writer) Study(text string) (names []string) {
	for _, sentence := range w.reader.sentences(text) {
		w.lexicon.learn(sentence)
		for _, name := range namesIn(sentence) {
			names = append(names, sentence[name.start:name.end].String())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Ask returns all the questions that the rules make of a passage. The seed chooses among wordings.
func (w *Writer) Ask(text string, seed uint64) (questions []Question) {
	a := asker{w.lexicon, rand.New(rand.NewPCG(seed, 0))}
	unwrapped := strings.ToLower(strings.Join(strings.Fields(text), " "))
	keep := func(drafts []draft, c clause) {
		for _, d := range drafts {
			if d.isSound() && strings.Contains(unwrapped, strings.ToLower(d.answer.String())) {
				questions = append(questions, d.question(c))
			}
		}
	}
	var earlier phrase
	for _, sentence := range w.reader.sentences(text) {
		sentence = w.lexicon.recased(sentence)
		keep(a.appositions(sentence), clause{})
		clauses := clausesOf(sentence, earlier)
		earlier = nil
		for _, c := range clauses {
			earlier = clauses[0].subject
			keep(a.drafts(c), c)
		}
	}
	return questions
}

const (
	mostAnswerWords   = 7
	mostReasonWords   = 12
	mostQuestionWords = 20
)

// isSound reports that the question is whole, says what it is about, and does not give its answer away.
func (d draft) isSound() bool {
	answer := d.answer.withoutArticle()
	switch {
	case len(answer) == 0 || len(answer) > mostReasonWords || len(d.body) > mostQuestionWords:
		return false
	case len(answer) > mostAnswerWords && d.kind != Reason:
		return false
	case answer.at(0).text == answer.at(1).text: // as where a heading has run into its sentence
		return false
	case answer.points() || d.body.points() || isAmong(strings.ToLower(answer.String()), vagueNouns):
		return false
	case d.body.hasTag("`` '' -LRB- -RRB- SYM NFP") || d.body.has(`" “ ” ( ) =`):
		return false
	case d.kind == Thing && answer[0].is("some many most several various no all any one "+vagueAdjectives):
		return false
	case d.kind == Thing && d.answer[0].is("the") && len(answer) == 1: // such as "the city", which was named earlier
		return false
	case d.body.has(answer.head().lower()) || strings.HasSuffix(d.body.last().text, "."):
		return false
	}
	return d.body.isSpecific() || d.kind == Alias && (len(d.body.withoutArticle()) > 2 || namesIn(d.body) != nil)
}

const vagueNouns = "one part people thing things example result way use order place addition lot"

// isSpecific asks for a name or a date and two words of content, or for five such words.
func (p phrase) isSpecific() bool {
	content := 0
	for _, w := range p {
		if w.isTagged(nouns+" CD VB VBD VBN VBG VBZ VBP "+adjectives) && !isAuxiliary(w) {
			content++
		}
	}
	return content >= 5 || content >= 3 && (namesIn(p) != nil || slices.ContainsFunc(p, isYear))
}

func (d draft) question(c clause) Question {
	q := Question{Text: d.asking + " " + d.body.String() + "?", Answer: d.answer.String(), Kind: d.kind}
	if d.isInPlace {
		q.Text = d.body.capitalised() + " " + strings.ToLower(d.asking[:1]) + d.asking[1:] + "?"
	}
	if d.kind == Name && d.isForSubject {
		q.Description = describing(d.asking) + " " + d.body.String()
	}
	candidates := []phrase{c.subject}
	for _, p := range c.parts {
		candidates = append(candidates, p.noun)
	}
	for _, noun := range candidates {
		if noun.isName() && strings.Count(q.Text, noun.String()) == 1 {
			q.Names = append(q.Names, noun.String())
		}
	}
	return q
}

func describing(asking string) string {
	_, kind, hasKind := strings.Cut(asking, " ")
	switch {
	case hasKind:
		return "the " + kind + " that"
	case asking == "Who":
		return "the one who"
	}
	return "the one that"
}
