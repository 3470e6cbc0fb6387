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

// isZero reports that no built-in term has a weight.
func (r Reward) isZero() bool {
	unweighted := Reward{Gate: r.Gate, Command: r.Command, URL: r.URL, AllowMissing: r.AllowMissing, Shuffle: r.Shuffle}
	return r == unweighted && r.Gate.Penalty == 0
}

// A term is one part of the reward at an episode's end. It is logged as reward/NAME.
type term struct {
	name    string
	weight  float64
	measure func(rollout.Attempt) float64
}

// terms lists those that an episode earns if it passes the gate. A new one needs a line here, and a weight in Reward.
func (r Reward) terms() []term {
	format := term{name: "format", measure: r.Format.Of}
	if r.Format != (reward.Format{}) {
		format.weight = 1
	}
	return []term{
		{"em", r.EM, exactMatch},
		{"f1", r.F1, answerF1},
		{"recall", r.Recall, recall},
		{"keys", r.Keys, reward.Keys},
		format,
	}
}

func exactMatch(a rollout.Attempt) float64 { return reward.Score(a, reward.ExactMatch) }
func answerF1(a rollout.Attempt) float64   { return reward.Score(a, reward.F1) }

// recall is the exact match where a question has no gold documents, so that it is worth as much as the others.
func recall(a rollout.Attempt) float64 {
	if len(a.Task.Gold) == 0 {
		return exactMatch(a)
	}
	return reward.Recall(a)
}

// score rewards an attempt and its searches. Every term that has a weight is named, even if it earns 0.
func (r Reward) score(a *rollout.Attempt) {
	passed := gateRules[r.Gate.Rule](*a)
	for _, t := range r.terms() {
		if t.weight == 0 {
			continue
		}
		part := rollout.Part{Name: t.name}
		if passed {
			part.Value = t.weight * t.measure(*a)
		}
		a.Reward = append(a.Reward, part)
	}
	if r.Gate.Penalty != 0 {
		part := rollout.Part{Name: "gate"}
		if !passed {
			part.Value = -r.Gate.Penalty
		}
		a.Reward = append(a.Reward, part)
	}
	if r.Gain != 0 || r.Redundancy != 0 {
		r.scoreSearches(a, passed)
	}
}

func (r Reward) scoreSearches(a *rollout.Attempt, passed bool) {
	// They are named on the attempt too, so that one with no search counts in their means.
	a.Reward = append(a.Reward, rollout.Part{Name: "gain"}, rollout.Part{Name: "redundancy"})
	if len(a.Task.Gold) == 0 || !passed && !r.Gate.KeepSteps {
		return
	}
	for _, round := range reward.Rounds(*a) {
		round.Turn.Earn(
			rollout.Part{Name: "gain", Value: r.Gain * round.Gain},
			rollout.Part{Name: "redundancy", Value: 0 - r.Redundancy*round.Redundancy}, // which is never −0
		)
	}
}

// check refuses questions that lack what a term needs.
func (r Reward) check(tasks []*rollout.Task) error {
	if r.Recall+r.Gain+r.Redundancy > 0 {
		hasGold := func(t *rollout.Task) bool { return len(t.Gold) > 0 }
		if err := r.require(tasks, hasGold, "gold documents, which reward.recall, reward.gain and reward.redundancy need"); err != nil {
			return err
		}
	}
	if r.Keys > 0 {
		hasKeys := func(t *rollout.Task) bool { return len(t.SearchKeys()) > 0 }
		return r.require(tasks, hasKeys, "decomposition or search keys, which reward.keys needs")
	}
	return nil
}

func (r Reward) require(tasks []*rollout.Task, has func(*rollout.Task) bool, what string) error {
	switch lacking := slices.DeleteFunc(slices.Clone(tasks), has); {
	case len(lacking) == len(tasks):
		return fmt.Errorf("the questions have no %s: %s; use other data, or a weight of 0", what, rollout.Places(lacking))
	case len(lacking) > 0 && !r.AllowMissing:
		return fmt.Errorf("%d of %d questions have no %s: %s; remove them, or set reward.allow_missing=true",
			len(lacking), len(tasks), what, rollout.Places(lacking))
	}
	return nil
}
