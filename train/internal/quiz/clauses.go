package quiz

import "slices"

// A clause is a statement, in the parts that a question moves or leaves out.
type clause struct {
	subject phrase
	verbs   phrase // with their adverbs
	parts   []part
	rest    phrase // such as a relative clause, which can only be kept whole
}

// isWhole reports that what follows the parts was not cut off in the middle.
func (c clause) isWhole() bool {
	return c.rest == nil || c.rest.last().isTagged(nouns+" CD VB VBN VBD "+adjectives)
}

// isModified reports that what follows a part may say which one its noun is.
func (c clause) isModified(i int) bool {
	return i == len(c.parts)-1 && c.rest != nil && c.cause() == nil || i+1 < len(c.parts) && !c.parts[i+1].isPlain()
}

// cause returns what follows "because", if the clause ends with that.
func (c clause) cause() phrase {
	if c.rest.at(0).is("because") && c.isWhole() {
		return c.rest[1:]
	}
	return nil
}

// isPurpose reports a last part such as "to raise money". After a verb or a common noun, an infinitive more often completes that.
func (c clause) isPurpose(i int) bool {
	lead := c.parts[i].lead
	if i == 0 || i < len(c.parts)-1 || c.rest != nil || len(lead) != 2 || lead[0].tag != "TO" || lead[1].tag != "VB" {
		return false
	}
	before := c.parts[i-1]
	return len(before.lead) > 0 && !c.parts[i].noun.isDate() && (before.noun.isName() || before.noun.isDate())
}

// A part is an object, or a noun phrase and the words that lead to it, such as a preposition.
type part struct {
	lead, noun phrase
}

func (p part) words() phrase { return slices.Concat(p.lead, p.noun) }

func (p part) isTime() bool {
	return len(p.lead) == 1 && p.lead[0].is("in on during") && p.noun.isDate()
}

// isPlain tells an object or a prepositional phrase.
func (p part) isPlain() bool { return len(p.lead) == 0 || p.lead[0].isTagged("IN") }

// clausesOf returns those that it can make out. A pronoun as the subject stands for the subject before it, which may be earlier.
func clausesOf(sentence phrase, earlier phrase) (clauses []clause) {
	opening, p := withoutOpening(sentence)
	for len(p) > 0 {
		c, length := readClause(p, clauses, earlier)
		if length > 0 {
			clauses = append(clauses, c)
			earlier = c.subject
		} else if clauses == nil {
			return nil
		}
		p = nextClause(p[max(length, 1):])
	}
	if opening.isTime() && clauses != nil && clauses[0].rest == nil {
		clauses[0].parts = append(clauses[0].parts, opening)
	}
	return clauses
}

// withoutOpening takes "In 1884," or "However," off a sentence. It keeps a condition, without which the rest would not hold.
func withoutOpening(p phrase) (opening part, rest phrase) {
	first := p.at(0)
	if !first.isTagged("IN TO VBG VBN CC "+adverbs) || first.is("if unless") || hedge(p) > 0 {
		return part{}, p
	}
	length := nounPhrase(p[1:], false)
	opening = part{phrase{{text: first.lower(), tag: first.tag}}, p[1 : 1+length]}
	if isYear(p.at(1)) && p.at(2).text != "," {
		opening.noun = p[1:2]
		return opening, p[2:]
	}
	if isYear(p.at(1)) {
		length = 1
		opening.noun = p[1:2]
	}
	comma := slices.IndexFunc(p[1+length:], func(w word) bool { return w.text == "," })
	if comma < 0 {
		return part{}, nil
	}
	return opening, p[1+length+comma+1:]
}

// nextClause skips to what follows the next word that joins two clauses, or to a relative pronoun after a comma.
func nextClause(p phrase) phrase {
	for at, w := range p {
		switch {
		case w.is("and but while whereas ;"):
			return p[at+1:]
		case at == 1 && p[0].text == "," && w.is("who which"):
			return p[at:]
		case w.isTagged(finiteVerbs): // of a clause that was not made out, to which the rest may belong
			return nil
		}
	}
	return nil
}

func readClause(p phrase, before []clause, earlier phrase) (c clause, length int) {
	c.subject, length = readSubject(p, before, earlier)
	verbs := verbGroup(p[length:])
	if c.subject == nil || verbs == 0 {
		return clause{}, 0
	}
	c.verbs = slices.DeleteFunc(slices.Clone(p[length:length+verbs]), isLinkingAdverb)
	length += verbs
	for {
		next := readPart(p[length:])
		if next.noun == nil {
			break
		}
		c.parts = append(c.parts, next)
		length += len(next.words())
	}
	if end := slices.IndexFunc(p[length:], endsAClause); end > 0 {
		c.rest = p[length : length+end]
	}
	return c, length + len(c.rest)
}

func isLinkingAdverb(w word) bool {
	return w.isTagged(adverbs) && w.is("also then thus therefore however instead nevertheless again still later subsequently")
}

func endsAClause(w word) bool { return w.is(", ; : . and but while although though whereas") }

func readSubject(p phrase, before []clause, earlier phrase) (subject phrase, length int) {
	switch first := p.at(0); {
	case first.is("who which") && before != nil:
		parts := before[len(before)-1].parts
		if len(parts) == 0 || !parts[len(parts)-1].noun.isName() {
			return nil, 0
		}
		return parts[len(parts)-1].noun, 1
	case before != nil && verbGroup(p) > 0:
		if before[len(before)-1].verbs.has(copulas) && !isAuxiliary(first) { // which may be passive too, as in "was built and named"
			return nil, 0
		}
		return before[len(before)-1].subject, 0
	case first.is("he she") && !earlier.isName(), first.is("it they") && first.is("they") != earlier.head().isTagged(plurals):
		return nil, 0
	case first.is("he she it they"):
		return earlier, 1
	}
	length = nounPhrase(p, true)
	for length > 0 && p.at(length).is("in for on at from with between to") && nounPhrase(p[length+1:], true) > 0 {
		length += 1 + nounPhrase(p[length+1:], true)
	}
	if length == 0 {
		return nil, 0
	}
	return p[:length], length + interjection(p[length:])
}

// interjection returns the length of what stands between two commas, before a verb.
func interjection(p phrase) int {
	if p.at(0).text != "," {
		return 0
	}
	end := 1 + slices.IndexFunc(p[1:], func(w word) bool { return w.text == "," })
	if end == 0 {
		return 0
	}
	return end + 1
}

// verbGroup returns the length of "was first built", or 0 if p does not start with a finite verb.
func verbGroup(p phrase) (end int) {
	at := 0
	for p.at(at).isTagged(adverbs) {
		at++
	}
	if !p.at(at).isTagged(finiteVerbs) && p.at(at).tag != "VBN" { // the tagger often takes a past tense for a participle
		return 0
	}
	if p[at].tag == "VBN" && p.at(at+1).isTagged("IN TO") || p[at].isGlued {
		return 0
	}
	for end = at + 1; isAuxiliary(p[end-1]); end = at + 1 {
		for at = end; p.at(at).isTagged(adverbs); {
			at++
		}
		if !p.at(at).isTagged("VB VBN VBD VBG") {
			break
		}
	}
	for p.at(end).tag == "RP" || p.at(end).is("not n't") {
		end++
	}
	return end
}

const (
	copulas     = "is are was were"
	auxiliaries = copulas + " be been being has have had do does did"
)

func isAuxiliary(w word) bool { return w.tag == "MD" || w.is(auxiliaries) }

// subordinators are tagged as prepositions, but lead to a clause.
const subordinators = "that if whether while although though unless whereas so than"

// readPart has no noun if p does not start with a part.
func readPart(p phrase) part {
	for lead := 0; lead < min(len(p), 5); lead++ {
		w := p[lead]
		isPreposition := lead == 0 && w.is("over under around about") && !p.at(1).isTagged("CD $")
		if length := nounPhrase(p[lead:], false); length > 0 && !isPreposition {
			if p.at(lead + length).isTagged(finiteVerbs) { // so this was a subject
				break
			}
			return part{p[:lead], p[lead : lead+length]}
		}
		isCause := w.is("because") && !p.at(lead+1).is("of")
		if !w.isTagged("IN TO VB VBN VBG RP "+adjectives+" "+adverbs) || w.is(subordinators) || isCause {
			break
		}
	}
	return part{}
}
