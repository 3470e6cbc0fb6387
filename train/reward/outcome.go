// Package reward scores attempts. It reads parsed actions and hits, never the episode's
// text, so tags in a prompt or a passage cannot change a score.
package reward

import (
	"regexp"
	"slices"
	"strings"

	"github.com/forage/forage/train/rollout"
)

// Score applies a measure such as ExactMatch to an attempt's answer. No answer scores 0.
func Score(a rollout.Attempt, measure func(prediction string, gold []string) float64) float64 {
	answer, given := a.Answer()
	if !given {
		return 0
	}
	return measure(answer, a.Task.Answers)
}

var (
	tag            = regexp.MustCompile(`</?(think|search|information|answer)>`)
	wellFormedTurn = regexp.MustCompile(`(?s)^\s*<think>.*</think>\s*(<search>.*</search>|<answer>.*</answer>)\s*$`)
	tagsPerTurn    = 4
)

// WellFormed reports whether every action is one thought and then one call, with only
// white space around them, and the last call is an answer that was not forced.
// A native action needs no thought, and may make several calls, if all can be run.
func WellFormed(a rollout.Attempt) bool {
	return a.Last.End == rollout.Answered && !slices.ContainsFunc(a.Turns(), func(t *rollout.Turn) bool {
		if t.IsNative {
			return t.HasInvalidCall()
		}
		text := t.Text
		if t.Call.Tool != rollout.Answer && t.Call.Tool != rollout.Invalid { // every tool is held to the rule for a search
			name := string(t.Call.Tool)
			text = strings.NewReplacer("<"+name+">", "<search>", "</"+name+">", "</search>").Replace(text)
		}
		return !wellFormedTurn.MatchString(text) || len(tag.FindAllString(text, -1)) != tagsPerTurn
	})
}

// Format holds the weights of the format reward of Search-R1's follow-up (arXiv 2505.15117).
type Format struct {
	// Added to the reward of a well-formed episode with a wrong answer, and subtracted from that of an ill-formed episode with a right one.
	// An episode is well formed if each turn is one `<think>` block and one call, and the last is an answer that was not forced.
	// Under the `native` protocol it is enough that every call can be run, and that the answer was not forced.
	Structure float64 `yaml:"structure"`
	// Added to the reward of an ill-formed episode that gives an answer, but a wrong one.
	Answer float64 `yaml:"answer"`
	// Added, on top of `reward.format.structure`, to the reward of a well-formed episode with a wrong answer whose search results held a
	// gold answer.
	Retrieval float64 `yaml:"retrieval"`
}

// Of returns what the format reward adds to an attempt's exact match.
func (f Format) Of(a rollout.Attempt) float64 { return f.By(BySearchR1, a) }

// By is Of under any rule for comparing answers.
func (f Format) By(m Match, a rollout.Attempt) float64 {
	_, answered := a.Answer()
	switch isRight, isWellFormed := Score(a, m.ExactMatch) == 1, WellFormed(a); {
	case !answered || isRight && isWellFormed:
		return 0
	case isRight:
		return -f.Structure
	case !isWellFormed:
		return f.Answer
	case sawAnswer(m, a):
		return f.Structure + f.Retrieval
	}
	return f.Structure
}

func sawAnswer(m Match, a rollout.Attempt) bool {
	for _, turn := range a.Turns() {
		for _, hit := range turn.Hits {
			if m.SubstringMatch(hit.Title+" "+hit.Text, a.Task.Answers) == 1 {
				return true
			}
		}
	}
	return false
}
