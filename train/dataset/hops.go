package dataset

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var earlierAnswer = regexp.MustCompile(`#\d+`)

// FilledHops returns the hops with questions that stand alone. MuSiQue writes "#1 >> spouse"
// for the spouse of the first hop's answer.
func (q Question) FilledHops() []Hop {
	hops := slices.Clone(q.Hops)
	for i := range hops {
		text := earlierAnswer.ReplaceAllStringFunc(hops[i].Question, func(reference string) string {
			if n, _ := strconv.Atoi(reference[1:]); n >= 1 && n <= i {
				return hops[n-1].Answer
			}
			return reference
		})
		hops[i].Question = strings.Join(strings.Fields(strings.ReplaceAll(text, ">>", " ")), " ")
	}
	return hops
}

// SearchKeys returns the reference queries for each sub-question: the row's own, or else its filled hops.
func (q Question) SearchKeys() (keys [][]string) {
	if len(q.Keys) > 0 {
		return q.Keys
	}
	for _, hop := range q.FilledHops() {
		if hop.Question != "" {
			keys = append(keys, []string{hop.Question})
		}
	}
	return keys
}

// HopCount returns the length of the decomposition, or failing that the number of gold
// documents. It is 0 if the row has neither.
func (q Question) HopCount() int {
	if len(q.Hops) > 0 {
		return len(q.Hops)
	}
	return len(q.Gold)
}
