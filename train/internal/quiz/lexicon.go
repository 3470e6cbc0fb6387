package quiz

import (
	"slices"
	"strings"
)

// A lexicon is what the documents themselves show of their words. It stands in for a dictionary and a list of names.
type lexicon struct {
	common     map[string]int // words that were seen in lower case
	inner      map[string]int // and those with a capital, after the start of a sentence
	infinitive map[string]int
	// Signs that a name, known by its last word, is a person's or a place's.
	person, place map[string]int
}

func newLexicon() lexicon {
	return lexicon{map[string]int{}, map[string]int{}, map[string]int{}, map[string]int{}, map[string]int{}}
}

func (l lexicon) learn(sentence phrase) {
	for i, w := range sentence {
		if !w.isCapitalised() {
			l.common[w.text]++
		} else if i > 0 {
			l.inner[w.text]++
		}
		if w.isTagged("VB VBP") {
			l.infinitive[w.lower()]++
		}
	}
	for _, name := range namesIn(sentence) {
		key, before, after := sentence[name.end-1].text, sentence.at(name.start-1), sentence[name.end:]
		if before.is("in near at") && !after.at(0).isTagged("POS "+nouns) {
			l.place[key]++
		}
		if !before.isTagged("DT") && !before.isTagged("IN TO") && isSpokenOfAsAPerson(after) {
			l.person[key]++
		}
	}
}

func isSpokenOfAsAPerson(after phrase) bool {
	if after.at(0).is("who") || after.at(1).is("who") || after.at(0).is("said wrote died believed argued married") {
		return true
	}
	next := slices.IndexFunc(after, func(w word) bool { return w.isTagged("PRP PRP$ NNP") })
	return after.at(next).is("he his him she her")
}

// recased takes the capital off a sentence's first word, unless that starts a name.
func (l lexicon) recased(sentence phrase) phrase {
	first := &sentence[0]
	startsAName := first.isTagged(properNouns) && (sentence.at(1).isTagged(properNouns) || l.inner[first.text] > 0)
	switch isUsuallyCapitalised := l.inner[first.text] > l.common[first.lower()]; {
	case first.isCode():
	case first.isTagged(nouns) && (isUsuallyCapitalised || startsAName):
		first.tag = map[bool]string{false: "NNP", true: "NNPS"}[first.isTagged(plurals)]
	case !isUsuallyCapitalised && (l.common[first.lower()] > 0 || !first.isTagged(properNouns)):
		first.text = first.lower()
	}
	return sentence
}

type span struct{ start, end int }

// namesIn finds the runs of proper nouns.
func namesIn(p phrase) (names []span) {
	for at := 0; at < len(p); at++ {
		start := at
		for p.at(at).isProper() {
			at++
		}
		if at > start {
			names = append(names, span{start, at})
		}
	}
	return names
}

func (l lexicon) isPlace(p phrase) bool {
	key := p.last().text
	return p.isName() && !p.last().isCode() && l.place[key] > l.person[key]
}

func (l lexicon) isPerson(p phrase) bool {
	isAcronym := p.last().text == strings.ToUpper(p.last().text) && len(p.withoutArticle()) == 1
	if !p.isName() || p.last().isCode() || isAcronym || l.isPlace(p) {
		return false
	}
	if p[0].is("the a an") {
		return p.last().tag == "NNPS" && l.common[p.last().lower()] == 0 // a people, such as the Normans
	}
	return l.person[p.head().text] > 0 || len(p) > 1 && l.common[p.head().lower()] == 0
}

// kindOf returns "river" for the Amazon River, and "" for a name that does not say what it names.
func (l lexicon) kindOf(name phrase) string {
	head := name.head()
	if len(name.withoutArticle()) < 2 || l.common[head.lower()] < 3 || head.isTagged(plurals) || l.isPerson(name) {
		return ""
	}
	return head.lower()
}

// irregular pairs past tenses with their infinitives.
var irregular = pairs(`arose arise became become began begin bore bear bought buy broke break brought bring built build came come
	caught catch chose choose cut cut did do drew draw drove drive fell fall felt feel fled flee flew fly fought fight found find
	gave give got get grew grow had have has have held hold hit hit kept keep knew know laid lay led lead left leave let let
	lost lose made make meant mean met meet oversaw oversee overthrew overthrow overtook overtake paid pay put put ran run
	read read rose rise said say sang sing sat sit saw see sent send set set shot shoot sold sell sought seek spent spend
	split split spoke speak spread spread stood stand struck strike taught teach thought think threw throw told tell took take
	undertook undertake underwent undergo went go withdrew withdraw won win wore wear wrote write`)

func pairs(list string) map[string]string {
	table := map[string]string{}
	for pair := range slices.Chunk(strings.Fields(list), 2) {
		table[pair[0]] = pair[1]
	}
	return table
}

// infinitiveOf picks, of the spellings that a verb's ending allows, the one that the documents use most. It is "" if they use none.
func (l lexicon) infinitiveOf(verb word) string {
	text := verb.lower()
	if infinitive, isIrregular := irregular[text]; isIrregular {
		return infinitive
	}
	if verb.tag == "VBP" {
		return text
	}
	var spellings []string
	for _, ending := range [][2]string{{"ied", "y"}, {"ies", "y"}, {"ed", "e"}, {"ed", ""}, {"s", ""}, {"es", ""}} {
		if stem, has := strings.CutSuffix(text, ending[0]); has && len(stem) > 1 {
			spellings = append(spellings, stem+ending[1])
		}
	}
	if stem, has := strings.CutSuffix(text, "ed"); has && len(stem) > 3 && stem[len(stem)-1] == stem[len(stem)-2] {
		spellings = append(spellings, stem[:len(stem)-1])
	}
	const asAVerb = 10 // how much more that counts than any other use
	best, most := "", 0
	for _, spelling := range spellings {
		if uses := asAVerb*l.infinitive[spelling] + l.common[spelling]; uses > most {
			best, most = spelling, uses
		}
	}
	return best
}
