package recipe

import (
	"fmt"
	"slices"

	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// Reward holds the weight of each term of an episode's reward. A recipe only presets them.
type Reward struct {
	EM         float64 `yaml:"em"`         // the weight of exact match
	F1         float64 `yaml:"f1"`         // the weight of the answer's F1
	Recall     float64 `yaml:"recall"`     // of the share of the gold documents that were shown
	Keys       float64 `yaml:"keys"`       // of the queries' F1 against the search keys
	Gain       float64 `yaml:"gain"`       // of each search's information gain
	Redundancy float64 `yaml:"redundancy"` // of each search's repeated hits, which is subtracted

	Judge  Judged        `yaml:"judge"`
	Format reward.Format `yaml:"format"`
	Gate   Gate          `yaml:"gate"`

	Command string `yaml:"command"` // [a reward of your own](hooks.md), which adds its terms
	URL     string `yaml:"url"`     // the same, behind a URL

	AllowMissing bool `yaml:"allow_missing"` // let questions that lack gold documents or keys go without the terms that need them
	Shuffle      bool `yaml:"shuffle"`       // a control: deals each step's rewards out at random
}

// A Gate takes the terms at the end away from an episode that breaks a rule.
type Gate struct {
	Rule      string  `yaml:"rule"`       // an episode that is not `deliberate`, or not `answered`, loses the terms at its end
	Penalty   float64 `yaml:"penalty"`    // and pays this
	KeepSteps bool    `yaml:"keep_steps"` // and keeps its searches' gain and redundancy
}

var gateRules = map[string]func(rollout.Attempt) bool{
	"off":        func(rollout.Attempt) bool { return true },
	"deliberate": reward.Deliberate,
	"answered":   func(a rollout.Attempt) bool { _, given := a.Answer(); return given },
}

// HasHook reports whether the run needs Helpers.Reward.
func (r Reward) HasHook() bool { return r.Command != "" || r.URL != "" }

// isSilent reports that no built-in term has a weight.
func (r Reward) isSilent() bool {
	return r.Gate.Penalty == 0 && r == Reward{Gate: r.Gate, Command: r.Command, URL: r.URL, AllowMissing: r.AllowMissing, Shuffle: r.Shuffle}
}

// score rewards an attempt and its searches. Every term that has a weight is named, even if it is 0.
func (r Reward) score(a *rollout.Attempt) {
	passed, hasGold := gateRules[r.Gate.Rule](*a), len(a.Task.Gold) > 0
	term := func(name string, weight float64, measure func(rollout.Attempt) float64) {
		if weight != 0 {
			if a.Reward = append(a.Reward, rollout.Part{Name: name}); passed {
				a.Reward[len(a.Reward)-1].Value = weight * measure(*a)
			}
		}
	}
	exactMatch := func(a rollout.Attempt) float64 { return reward.Score(a, reward.ExactMatch) }
	term("em", r.EM, exactMatch)
	term("f1", r.F1, func(a rollout.Attempt) float64 { return reward.Score(a, reward.F1) })
	if hasGold {
		term("recall", r.Recall, reward.Recall)
	} else {
		term("recall", r.Recall, exactMatch) // so that such questions are worth as much as the others
	}
	term("keys", r.Keys, reward.Keys)
	if r.Format != (reward.Format{}) {
		term("format", 1, r.Format.Of)
	}
	if r.Gate.Penalty != 0 {
		if a.Reward = append(a.Reward, rollout.Part{Name: "gate"}); !passed {
			a.Reward[len(a.Reward)-1].Value = -r.Gate.Penalty
		}
	}
	if r.Gain != 0 || r.Redundancy != 0 {
		// Named on the attempt too, so that one with no search counts in their means.
		a.Reward = append(a.Reward, rollout.Part{Name: "gain"}, rollout.Part{Name: "redundancy"})
		if hasGold && (passed || r.Gate.KeepSteps) {
			for _, round := range reward.Rounds(*a) {
				round.Turn.Earn(rollout.Part{Name: "gain", Value: r.Gain * round.Gain}, rollout.Part{Name: "redundancy", Value: 0 - r.Redundancy*round.Redundancy})
			}
		}
	}
}

// check refuses questions that lack what a term needs.
func (r Reward) check(tasks []*rollout.Task) error {
	for _, need := range []struct {
		isNeeded bool
		what     string
		has      func(*rollout.Task) bool
	}{
		{r.Recall+r.Gain+r.Redundancy > 0, "gold documents, which reward.recall, reward.gain and reward.redundancy need", func(t *rollout.Task) bool { return len(t.Gold) > 0 }},
		{r.Keys > 0, "decomposition or search keys, which reward.keys needs", func(t *rollout.Task) bool { return len(t.SearchKeys()) > 0 }},
	} {
		if !need.isNeeded {
			continue
		}
		switch lacking := slices.DeleteFunc(slices.Clone(tasks), need.has); {
		case len(lacking) == len(tasks):
			return fmt.Errorf("the questions have no %s: %s; use other data, or a weight of 0", need.what, rollout.Places(lacking))
		case len(lacking) > 0 && !r.AllowMissing:
			return fmt.Errorf("%d of %d questions have no %s: %s; remove them, or set reward.allow_missing=true", len(lacking), len(tasks), need.what, rollout.Places(lacking))
		}
	}
	return nil
}
