package reward

import (
	"regexp"
	"slices"
	"strings"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/rollout"
)

// A Round is what one search added to an attempt.
type Round struct {
	Turn *rollout.Turn
	// Gain is how much nearer the text that was shown came to each gold document than any
	// before it, by the cosine of TF-IDF vectors, averaged over the gold documents.
	Gain float64
	// Redundancy is the share of the hits that an earlier search had shown.
	Redundancy float64
}

// Rounds measures each of an attempt's searches.
func Rounds(a rollout.Attempt) (rounds []Round) {
	gold := make([]bag, len(a.Task.Gold))
	for i, document := range a.Task.Gold {
		gold[i] = bagOf(document.Text)
	}
	nearest := make([]float64, len(gold))
	var earlier []search.Hit
	for _, turn := range a.Turns() {
		for _, call := range turn.Searches() {
			round := Round{Turn: turn}
			for j, hit := range call.Hits {
				for i, cosine := range cosines(bagOf(hit.Text), gold) {
					round.Gain += max(cosine-nearest[i], 0) / float64(len(gold))
					nearest[i] = max(nearest[i], cosine)
				}
				if slices.ContainsFunc(earlier, func(old search.Hit) bool { return old.Text == call.Uncut[j].Text }) {
					round.Redundancy += 1 / float64(len(call.Hits))
				}
			}
			rounds = append(rounds, round)
			earlier = append(earlier, call.Uncut...)
		}
	}
	return rounds
}

// Keys is how well an attempt's searches cover the sub-questions: for each of these, the best
// F1 of any query against any of its keys, and then the mean. It is 0 if there are none.
func Keys(a rollout.Attempt) (mean float64) {
	subQuestions := a.Task.SearchKeys()
	for _, keys := range subQuestions {
		best := 0.0
		for _, query := range a.Queries() {
			best = max(best, F1(query, keys))
		}
		mean += best / float64(len(subQuestions))
	}
	return mean
}

var thought = regexp.MustCompile(`(?s)<think>.*</think>`)

// Deliberate is StepSearch's format rule: the attempt thinks, searches, and ends with its only answer.
func Deliberate(a rollout.Attempt) bool {
	thinks, answers := false, 0
	for _, turn := range a.Turns() {
		thinks = thinks || thought.MatchString(turn.Text)
		answers += strings.Count(turn.Text, "</answer>")
	}
	_, answered := a.Answer()
	return thinks && a.Searches() > 0 && answered && (answers == 1 || a.Last.IsNative)
}
