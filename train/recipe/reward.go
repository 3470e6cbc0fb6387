package recipe

import (
	"fmt"
	"slices"

	"github.com/forage/forage/train/hook"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// Reward holds the weight of each term of an episode's reward. A recipe only presets them.
type Reward struct {
	// The reward's weight on exact match, which is 1 if the answer equals a gold answer after normalisation, and otherwise 0.
	EM float64 `yaml:"em"`
	// The reward's weight on the F1 between the answer and the nearest gold answer.
	F1 float64 `yaml:"f1"`
	// The reward's weight on recall, which is the share of the question's gold documents that the episode's searches showed.
	Recall float64 `yaml:"recall"`
	// The reward's weight on how well the queries match the question's search keys, which are [StepSearch's](stepsearch.md) reference
	// queries. The measure is the best F1 of any query for each sub-question, averaged.
	Keys float64 `yaml:"keys"`
	// The reward's weight on each search's [information gain](stepsearch.md), which is how much nearer its results came to the gold
	// documents than any earlier ones.
	Gain float64 `yaml:"gain"`
	// The weight of a penalty on each search, for the share of its results that an earlier search had already shown.
	// It is subtracted, so give a positive number.
	Redundancy float64 `yaml:"redundancy"`

	Judge  Judged        `yaml:"judge"`
	Format reward.Format `yaml:"format"`
	Gate   Gate          `yaml:"gate"`

	Price    Prices   `yaml:"price"`
	Overlong Overlong `yaml:"overlong"`

	// The command that runs [a reward function of your own](hooks.md), whose terms are added to the built-in ones (verl's
	// `custom_reward_function`).
	Command string `yaml:"command"`
	// The URL that serves [a reward function of your own](hooks.md), in place of `reward.command`.
	URL string `yaml:"url"`
	// [What else a reward hook is shown](hooks.md#asking-for-more) of each turn, with commas between: `logprobs`, `entropies` and `tokens`,
	// each of which has an entry for every sampled token.
	Show hook.Details `yaml:"show"`

	// If true, a question that lacks gold documents or search keys goes without the reward terms that need them, and exact match stands in
	// for its recall. If false, such data is refused.
	AllowMissing bool `yaml:"allow_missing"`
	// If true, each step's rewards are dealt out among its episodes at random. This is a control experiment, which
	// shows what training does without a real signal.
	Shuffle bool `yaml:"shuffle"`
	// How an answer is [compared with the gold ones](evaluating.md#comparing-answers), in rewards, metrics and evaluation: `search-r1`,
	// `hotpotqa`, under which yes and no earn no partial F1, or `characters`, for Chinese, Japanese and Korean.
	Match reward.Match `yaml:"match"`
}

// A Gate takes the terms at the end away from an episode that breaks a rule.
type Gate struct {
	// The format rule that an episode must pass, or lose the built-in rewards at its end, such as exact match. `answered` requires an
	// answer, `deliberate` requires a thought, a search and exactly one answer, and `off` passes every episode.
	Rule string `yaml:"rule"`
	// The amount that is subtracted from the reward of an episode that fails `reward.gate.rule`.
	Penalty float64 `yaml:"penalty"`
	// If true, an episode that fails `reward.gate.rule` keeps the `reward.gain` and `reward.redundancy` terms of its
	// searches, which StepSearch calls step rewards. If false, it gets neither that gain nor that penalty.
	KeepSteps bool `yaml:"keep_steps"`
}

var gateRules = map[string]func(rollout.Attempt) bool{
	"off":        func(rollout.Attempt) bool { return true },
	"deliberate": reward.Deliberate,
	"answered":   hasAnswer,
}

func hasAnswer(a rollout.Attempt) bool {
	_, given := a.Answer()
	return given
}

// HasHook reports whether the run needs Helpers.Reward.
func (r Reward) HasHook() bool { return r.Command != "" || r.URL != "" }

// isZero reports that no built-in term has a weight.
func (r Reward) isZero() bool {
	unweighted := Reward{
		Gate: r.Gate, Command: r.Command, URL: r.URL, Show: r.Show, AllowMissing: r.AllowMissing, Shuffle: r.Shuffle, Match: r.Match,
	}
	return r == unweighted && r.Gate.Penalty == 0
}

// A term is one part of the reward at an episode's end. It is logged as reward/NAME.
type term struct {
	name    string
	weight  float64
	measure func(rollout.Attempt) float64
	// isOfAnswer is true if it reads only the last turn. SLATE, which rewards single turns, refuses all other terms.
	isOfAnswer bool
}

// terms lists those that an episode earns if it passes the gate.
// To add one, give it a line here and a weight in Reward, and run make generate.
func (r Reward) terms() []term {
	format := term{name: "format", measure: func(a rollout.Attempt) float64 { return r.Format.By(r.Match, a) }}
	if r.Format != (reward.Format{}) {
		format.weight = 1
	}
	return []term{
		{name: "em", weight: r.EM, measure: r.exactMatch, isOfAnswer: true},
		{name: "f1", weight: r.F1, measure: r.answerF1, isOfAnswer: true},
		{name: "recall", weight: r.Recall, measure: r.recall},
		{name: "keys", weight: r.Keys, measure: reward.Keys},
		format,
	}
}

func (r Reward) exactMatch(a rollout.Attempt) float64 { return reward.Score(a, r.Match.ExactMatch) }
func (r Reward) answerF1(a rollout.Attempt) float64   { return reward.Score(a, r.Match.F1) }

// recall is the exact match where a question has no gold documents, so that it is worth as much as the others.
func (r Reward) recall(a rollout.Attempt) float64 {
	if len(a.Task.Gold) == 0 {
		return r.exactMatch(a)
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
	a.Reward = append(a.Reward, r.charges(*a)...)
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
		return fmt.Errorf("the questions have no %s: %s; use other data, or give those terms a weight of 0", what, rollout.Places(lacking))
	case len(lacking) > 0 && !r.AllowMissing:
		return fmt.Errorf("%d of %d questions have no %s: %s; remove them, or set reward.allow_missing=true",
			len(lacking), len(tasks), what, rollout.Places(lacking))
	}
	return nil
}
