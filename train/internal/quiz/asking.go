package quiz

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// An asker turns clauses into questions.
type asker struct {
	lexicon
	random *rand.Rand
}

// A gap is what a question leaves out, and the words that ask for it.
type gap struct {
	asking string
	answer phrase
	kind   Kind
}

func (a asker) oneOf(choices ...string) string { return choices[a.random.IntN(len(choices))] }

// gapFor has no answer if the noun phrase cannot be asked for.
func (a asker) gapFor(noun phrase) gap {
	if amount, things := noun.counted(); amount != nil && !noun.isDate() {
		return a.gapForAmount(amount, things)
	}
	if role, name := noun.described(); name != nil {
		return gap{a.oneOf("Which ", "What ") + role.String(), name, Name}
	}
	switch bare := noun.withoutArticle(); {
	case noun.isDate() && len(noun) == 1 && isYear(noun[0]):
		return gap{"What year", noun, Date}
	case noun.isDate():
		return gap{}
	case a.isPerson(noun):
		return gap{"Who", noun, Name}
	case noun.isName() && a.kindOf(noun) != "":
		return gap{a.oneOf("What", "What "+a.kindOf(noun), "Which "+a.kindOf(noun)), noun, Name}
	case noun.isName():
		return gap{"What", noun, Name}
	case len(bare) == 2 && bare[0].isTagged("JJ NN") && !bare[0].is(vagueAdjectives) && !noun.at(0).is("the") && a.random.IntN(2) == 0:
		return gap{a.oneOf("What kind of ", "What type of ") + bare[1].text, bare[:1], Thing}
	}
	return gap{"What", noun, Thing}
}

const vagueAdjectives = "many several various few new different certain large small great important significant major similar further " +
	"additional numerous more most much own first last"

func (a asker) gapForAmount(amount, things phrase) gap {
	switch {
	case amount.has("percent") || strings.Contains(amount.String(), "%"):
		if things.at(0).is("of") {
			return gap{"What percentage " + things.String(), amount, Number}
		}
	case amount.hasTag("$"):
		return gap{"How much", amount, Number}
	case len(things) == 1 && things[0].is("years months weeks days hours minutes seconds centuries decades"):
		return gap{"How many " + things.String(), amount, Number}
	case things.hasTag("CC CD"), things.at(0).is("thousand million billion"):
	case things.head().isTagged(plurals) || things.at(0).is("of"):
		return gap{"How many " + things.String(), amount, Number}
	}
	return gap{}
}

// gapForPart also says whether the words that lead to the noun stay in the question.
func (a asker) gapForPart(p part) (_ gap, keepsLead bool) {
	switch lead := strings.ToLower(p.lead.String()); {
	case p.isTime() && len(p.noun) == 1 && isYear(p.noun[0]):
		return gap{a.oneOf("When", "When", "In what year", "What year"), p.noun, Date}, false
	case p.isTime():
		return gap{"When", p.noun, Date}, false
	case p.noun.isDate() && isAmong(lead, "since until by"):
		return gap{p.lead.capitalised() + " when", p.noun, Date}, false
	case isAmong(lead, "in at near") && a.isPlace(p.noun):
		return gap{"Where", p.noun, Name}, false
	case isAmong(lead, "to from") && a.isPlace(p.noun):
		return gap{"Where", p.noun, Name}, true
	case lead == "because of" || lead == "due to":
		return gap{"Why", p.noun, Reason}, false
	case lead == "through" && !p.noun.hasTag(properNouns+" CD"), len(p.lead) == 2 && p.lead[0].is("by") && p.lead[1].tag == "VBG":
		return gap{"How", p.words(), Reason}, false
	}
	g := a.gapFor(p.noun)
	if p.lead.String() == "for" && strings.HasPrefix(g.asking, "How many") && p.noun.last().is("years months weeks days hours") {
		return gap{"How long", p.noun, Number}, false
	}
	return g, true
}

// A draft is a question that has yet to be checked.
type draft struct {
	gap
	body         phrase
	isForSubject bool
	isInPlace    bool // it asks at its end, as in "Ada built what?"
}

func (a asker) drafts(c clause) (all []draft) {
	if len(c.parts) == 0 || c.verbs.has("not n't never") {
		return nil
	}
	all = a.inPlace(c)
	if g := a.gapFor(c.subject); agrees(g, c.verbs) && c.isWhole() {
		all = append(all, draft{gap: g, body: slices.Concat(c.verbs, a.shortened(c.parts, c.rest)), isForSubject: true})
	}
	auxiliary, verbs := a.inverted(c.verbs)
	if auxiliary == nil {
		return all
	}
	for i, p := range c.parts {
		g, keepsLead := a.gapForPart(p)
		if c.isPurpose(i) {
			g, keepsLead = gap{"Why", p.words(), Reason}, false
		}
		if c.isModified(i) && g.kind == Thing || !canLeave(c, i, g) {
			continue
		}
		others := wordsOf(c.parts[:i])
		if keepsLead {
			others = append(others, p.lead...)
		}
		if isStranded := keepsLead && len(p.lead) > 0; !isStranded && g.kind != Reason || i+1 < len(c.parts) && c.parts[i+1].isTime() {
			others = append(others, adjuncts(c.parts[i+1:])...)
		}
		all = append(all, draft{gap: g, body: slices.Concat(auxiliary, c.subject, verbs, others)})
	}
	if cause := c.cause(); cause != nil {
		all = append(all, draft{gap: gap{"Why", cause, Reason}, body: slices.Concat(auxiliary, c.subject, verbs, wordsOf(c.parts))})
	}
	return all
}

func wordsOf(parts []part) (words phrase) {
	for _, p := range parts {
		words = append(words, p.words()...)
	}
	return words
}

// inPlace asks for one of the parts and moves nothing, which suits even a part that could not be moved.
func (a asker) inPlace(c clause) []draft {
	i := a.random.IntN(len(c.parts))
	g := a.gapFor(c.parts[i].noun)
	if g.kind == Thing && c.isModified(i) || a.random.IntN(2) == 0 {
		return nil
	}
	return []draft{{gap: g, body: slices.Concat(c.subject, c.verbs, wordsOf(c.parts[:i]), c.parts[i].lead), isInPlace: true}}
}

// agrees refuses "What include", since a bare What is singular.
func agrees(g gap, verbs phrase) bool {
	return g.asking != "What" || !verbs.hasTag("VBP") || verbs.has("are")
}

// canLeave reports whether a part's noun can be moved to the front. That of a phrase which only describes another noun cannot.
func canLeave(c clause, i int, g gap) bool {
	isAfterACopula := c.verbs.last().is(copulas) && len(c.parts[0].lead) == 0
	switch p := c.parts[i]; {
	case g.kind == Reason:
		return true
	case p.lead.last().isTagged("VBG VBN "+adjectives) && p.lead.hasTag("IN"), p.lead.has("upon"):
		return false // since the lead may belong to the noun, or to a name
	case i == 0:
		return true
	case i > 2 || isAfterACopula || !c.parts[i-1].isPlain():
		return false
	case g.kind == Thing:
		return i == 1 && len(c.parts[0].lead) == 0 && len(p.lead) == 1 && p.lead[0].is("to into from with for as")
	default:
		return len(p.lead) == 1 && p.lead[0].isTagged("IN TO") && (i == 1 || g.kind == Date)
	}
}

// adjuncts returns the times and the named places or things that follow a gap, which tell the question from others.
func adjuncts(parts []part) (kept phrase) {
	for _, p := range parts {
		if len(p.lead) != 1 || !p.isPlain() || p.noun.points() || !p.noun.hasTag(properNouns+" CD") {
			break
		}
		kept = append(kept, p.words()...)
	}
	return kept
}

// shortened leaves out prepositional phrases from the end, as people do, so that a question is not always a copy of its sentence.
func (a asker) shortened(parts []part, rest phrase) (kept phrase) {
	const enough = 5 // words
	for _, p := range parts {
		if p.isPlain() && len(p.lead) > 0 && len(kept) >= enough && (p.noun.points() || a.random.IntN(2) == 0) {
			return kept
		}
		kept = append(kept, p.words()...)
	}
	return append(kept, rest...)
}

// inverted returns the verb that goes before the subject in a question, and those that stay after it.
func (a asker) inverted(verbs phrase) (auxiliary, others phrase) {
	at := slices.IndexFunc(verbs, func(w word) bool { return !w.isTagged(adverbs) })
	finite := verbs[at]
	if finite.is(copulas) || isAuxiliary(finite) && verbs[at+1:].hasTag("VB VBN VBD VBG") {
		return phrase{finite}, slices.Concat(verbs[:at], verbs[at+1:])
	}
	infinitive := a.infinitiveOf(finite)
	do := map[string]string{"VBD": "did", "VBN": "did", "VBZ": "does", "VBP": "do"}[finite.tag]
	if infinitive == "" || do == "" {
		return nil, nil
	}
	others = slices.Clone(verbs)
	others[at].text = infinitive
	return phrase{{text: do, tag: finite.tag}}, others
}
