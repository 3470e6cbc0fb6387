package quiz

import "slices"

// appositions asks about noun phrases that stand beside one another with no verb: "Ada, the poet," and "lye, also called soda".
func (a asker) appositions(sentence phrase) (all []draft) {
	for at := 0; at < len(sentence); at++ {
		length := simpleNoun(sentence[at:])
		if length == 0 {
			continue
		}
		first, rest := sentence[at:at+length], sentence[at+length:]
		isWhole := !sentence.at(at - 1).is("of , and or") // and not the end of a longer phrase, or of a list
		at += length
		if !isWhole || first.points() {
			continue
		}
		if name := otherName(rest); name != nil {
			all = append(all, a.askForOtherName(first, name))
		} else if description := describingPhrase(rest); description != nil && first.isName() {
			copula := phrase{{text: "is", tag: "VBZ"}}
			if sentence.hasTag("VBD") {
				copula[0].text = "was"
			}
			all = append(all, draft{gap: a.gapFor(first), body: slices.Concat(copula, description), isForSubject: true})
		}
	}
	return all
}

// otherName returns what follows ", also known as" or "called".
func otherName(p phrase) phrase {
	at := 0
	for p.at(at).text == "," || p.at(at).isTagged(adverbs) {
		at++
	}
	switch {
	case p.at(at).is("called termed named dubbed"):
		at++
	case p.at(at).is("known") && p.at(at+1).is("as"):
		at += 2
	default:
		return nil
	}
	if p.at(at).is(`" “`) {
		at++
	}
	if length := nounPhrase(p[at:], true); length > 0 {
		return p[at : at+length]
	}
	return nil
}

func (a asker) askForOtherName(thing, name phrase) draft {
	is := "is"
	if thing.head().isTagged(plurals) {
		is = "are"
	}
	asking := a.oneOf("What is another name for", "What is the term for", "What "+is)
	if asking == "What "+is {
		thing = slices.Concat(thing, phrase{{text: a.oneOf("called", "known as", "also known as")}})
	}
	return draft{gap: gap{asking, name, Alias}, body: thing}
}

// describingPhrase returns the noun phrase of ", the capital of Peru,".
func describingPhrase(p phrase) phrase {
	if p.at(0).text != "," || !p.at(1).is("the a an") {
		return nil
	}
	length := nounPhrase(p[1:], true)
	for length > 0 && p.at(1+length).is("in for at to") && nounPhrase(p[2+length:], true) > 0 {
		length += 1 + nounPhrase(p[2+length:], true)
	}
	if length == 0 || !p.at(1+length).is(", .") || p[1:1+length].isName() {
		return nil
	}
	return p[1 : 1+length]
}
