package quiz

import (
	"regexp"
	"slices"
)

// nounPhrase returns the length of the one that p starts with, or 0. It takes in what follows "of", and the rest of a list.
// Outside a subject, a noun between "and" and a verb starts another clause.
func nounPhrase(p phrase, isSubject bool) int {
	end := simpleNoun(p)
	for end > 0 {
		more := continuation(p[:end], p[end:], isSubject)
		if more == 0 {
			break
		}
		end += more
	}
	return end
}

func continuation(noun, rest phrase, isSubject bool) int {
	switch next := simpleNoun(rest[min(1, len(rest)):]); {
	case next == 0:
		return 0
	case rest[0].is("of"), rest[0].text == "," && noun.has(months) && isYear(rest[1]):
		return 1 + next
	case rest[0].is("and or") && (isSubject || !rest.at(1+next).isTagged(finiteVerbs)):
		return 1 + next
	case rest[0].text == ",":
		return restOfAList(rest)
	}
	return 0
}

// restOfAList measures ", B and C" or ", B, and C".
func restOfAList(p phrase) int {
	for at := 0; p.at(at).text == ","; {
		item := simpleNoun(p[at+1:])
		if item == 0 || p[at+1].is("a an") {
			return 0
		}
		at += 1 + item
		conjunction := at
		if p.at(at).text == "," {
			conjunction++
		}
		if p.at(conjunction).is("and or") {
			if last := simpleNoun(p[conjunction+1:]); last > 0 {
				return conjunction + 1 + last
			}
		}
	}
	return 0
}

const hedges = "about around approximately nearly almost over under roughly some only just"

// simpleNoun returns the length of a determiner, modifiers and nouns.
func simpleNoun(p phrase) (end int) {
	if p.at(0).tag == "PRP" {
		return 1
	}
	for at := hedge(p); at < len(p); at++ {
		w, next := p[at], p.at(at+1)
		isAfterANoun := end == at && end > 0
		switch {
		case w.isTagged(nouns+" CD FW") || w.text == "%":
			end = at + 1
		case w.isTagged("DT PDT PRP$") && end == 0, w.isTagged("POS $ HYPH"):
		case w.isTagged(adjectives) && (!isAfterANoun || next.isTagged(nouns)):
		case w.isTagged("VBN VBG") && at > 0 && !isAfterANoun:
		case w.isTagged(adverbs) && at > 0 && !isAfterANoun && next.isTagged(adjectives+" VBN"):
		case w.is("and or") && p.at(at-1).isTagged(adjectives) && next.isTagged(adjectives):
		default:
			return end
		}
	}
	return end
}

// hedge returns the length of "about" or "more than" before a number.
func hedge(p phrase) int {
	switch {
	case p.at(0).is(hedges) && p.at(1).isTagged("CD $"):
		return 1
	case p.at(0).is("more less fewer at up") && p.at(1).is("than least to") && p.at(2).isTagged("CD $"):
		return 2
	}
	return 0
}

const months = "january february march april may june july august september october november december"

var (
	year   = regexp.MustCompile(`^(1\d|20)\d\d$`)
	period = regexp.MustCompile(`^(mid-)?((1\d|20)\d\d(s|[–-]\d+)|century|centuries|BCE?|AD|CE)$`)
)

func isYear(w word) bool { return year.MatchString(w.text) }

func isMonth(w word) bool { return w.isCapitalised() && w.is(months) }

func (p phrase) isDate() bool {
	isDated := func(w word) bool { return isYear(w) || isMonth(w) || period.MatchString(w.text) }
	isOther := func(w word) bool {
		return !isDated(w) && !w.isTagged("CD JJ , CC") && !w.is("the of end beginning middle half spring summer autumn fall winter")
	}
	return slices.ContainsFunc(p, isDated) && !slices.ContainsFunc(p, isOther)
}

func (p phrase) withoutArticle() phrase {
	if p.at(0).is("the a an") {
		return p[1:]
	}
	return p
}

// isName reports whether the phrase is one name, and nothing more.
func (p phrase) isName() bool {
	name := p.withoutArticle()
	isOther := func(w word) bool { return !w.isCapitalised() && !w.isCode() && !w.is("of the de von van") }
	return name.hasTag(properNouns) && !slices.ContainsFunc(name, isOther) && !p.isDate()
}

// head returns the word that the phrase is about.
func (p phrase) head() word {
	if of := slices.IndexFunc(p, func(w word) bool { return w.isTagged("IN TO") }); of > hedge(p) {
		return p[of-1]
	}
	return p.last()
}

// described parts "the physicist Isaac Newton" into what describes, and the name.
func (p phrase) described() (role, name phrase) {
	start := len(p)
	for start > 0 && p[start-1].isProper() {
		start--
	}
	if start == len(p) || p.at(start-1).tag != "NN" || p.hasTag("IN CC") {
		return nil, nil
	}
	return p[start-1 : start], p[start:]
}

var numeral = regexp.MustCompile(`^([$£€\d]|(tw|three|thirt|fou?r|fi[fv]|six|seven|eight|nine|ten|eleven)[a-z]*$)`)

// counted parts "about 300 soldiers" into the amount and what is counted.
func (p phrase) counted() (amount, things phrase) {
	start := hedge(p)
	end := start
	for p.at(end).isTagged("CD $") || p.at(end).is("% percent") {
		end++
	}
	if end == start || !numeral.MatchString(p[start].lower()) || isYear(p[start]) {
		return nil, nil
	}
	return p[:end], p[end:]
}

// pointers are words that mean nothing away from their passage.
const pointers = "this these that those such it its they their them he his him she her we our us you your i my there here " +
	"other others another former latter same both each either neither above below following next previous itself themselves himself"

func (p phrase) points() bool { return p.has(pointers) }
