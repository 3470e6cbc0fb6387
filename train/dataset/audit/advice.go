package audit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
)

func matchFor(questions []dataset.Question) reward.Match {
	isCJK := func(r rune) bool {
		return unicode.In(r, unicode.Han, unicode.Hangul, unicode.Hiragana, unicode.Katakana)
	}
	var inCJK, yesOrNo int
	for _, q := range questions {
		if len(q.Answers) == 0 {
			continue
		}
		// Only the first answer counts, since an English one's aliases may be in any language.
		if strings.ContainsFunc(q.Answers[0], isCJK) {
			inCJK++
		}
		if reward.ExactMatch(q.Answers[0], []string{"yes", "no"}) == 1 {
			yesOrNo++
		}
	}
	switch {
	case 5*inCJK > len(questions):
		return reward.ByCharacters
	case 50*yesOrNo > len(questions):
		return reward.ByHotpotQA
	}
	return ""
}

// Advice is empty unless the file calls for another rule than the default, and the default is in use.
func (r *Report) Advice(inUse reward.Match) string {
	if r.Match == "" || cmp.Or(inUse, reward.BySearchR1) != reward.BySearchR1 {
		return ""
	}
	reason := "Many answers in %s are Chinese, Japanese or Korean, of which the default rule sees neither the words nor the punctuation"
	if r.Match == reward.ByHotpotQA {
		reason = `Some answers in %s are yes or no, for which "yes no" earns an F1 of 0.67 by the default rule`
	}
	return fmt.Sprintf(reason+". To compare them fairly, use --set reward.match=%s", r.File, r.Match)
}

// Warnings has a sentence for each kind of problem that does not keep the file from being used.
func (r *Report) Warnings() (warnings []string) {
	for _, kind := range []struct{ name, predicate string }{
		{Overlap, "are also in an earlier file"},
		{Duplicate, "repeat an earlier one"},
		{Unanswerable, "cannot be answered"},
		{EmptyAlias, "have an answer that nothing matches"},
	} {
		problems := slices.DeleteFunc(slices.Clone(r.Problems), func(p Problem) bool { return p.Kind != kind.name })
		if len(problems) > 0 {
			warnings = append(warnings, fmt.Sprintf("%d of the %d questions in %s %s. The first is on line %d: %s",
				len(problems), r.Questions, r.File, kind.predicate, problems[0].Line, problems[0].Cause))
		}
	}
	return warnings
}
