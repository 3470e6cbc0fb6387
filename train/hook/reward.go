package hook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/forage/forage/search"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// A question is a task as a hook sees it. No list is null, to spare a script that check.
type question struct {
	ID      string                     `json:"id"`
	Text    string                     `json:"text"`
	Answers []string                   `json:"answers"`
	Source  string                     `json:"source"`
	Gold    []search.Document          `json:"gold_documents"`
	Extra   map[string]json.RawMessage `json:"extra"`
}

func questionOf(t *rollout.Task) question {
	q := question{
		ID:      t.ID,
		Text:    t.Text,
		Answers: append([]string{}, t.Answers...),
		Source:  t.Source,
		Gold:    append([]search.Document{}, t.Gold...),
		Extra:   map[string]json.RawMessage{},
	}
	maps.Copy(q.Extra, t.Extra)
	return q
}

type episode struct {
	rollout.Record
	Turns   []turn `json:"turns"`
	History []turn `json:"history,omitempty"` // the turns before a candidate
}

func (h *Hook) episodeOf(a rollout.Attempt) (e episode, err error) {
	e.Record = reward.Record(a)
	if e.Turns, err = h.turnsOf(e.Record.Turns, a); err != nil {
		return e, err
	}
	if path := a.First.Path(); len(path) > 2 {
		before := rollout.Attempt{Task: a.Task, First: path[1], Last: a.First.Parent}
		e.History, err = h.turnsOf(before.Record().Turns, before)
	}
	return e, err
}

// A verdict is a hook's word on one episode.
type verdict struct {
	Reward          parts              `json:"reward"`
	TurnRewards     []*number          `json:"turn_rewards"`
	TurnAdvantages  []*number          `json:"turn_advantages"`
	TokenAdvantages [][]*number        `json:"token_advantages"`
	Drop            *bool              `json:"drop"`
	Metrics         map[string]*number `json:"metrics"`
	Note            string             `json:"note"`
}

// parts are named rewards, or one number.
type parts map[string]*number

func (p *parts) UnmarshalJSON(raw []byte) error {
	if raw[0] == '{' || raw[0] == 'n' {
		return json.Unmarshal(raw, (*map[string]*number)(p))
	}
	*p = parts{"hook": new(number)}
	return (*p)["hook"].UnmarshalJSON(raw)
}

// A number may be written as true or false, as Python's comparisons are.
type number float64

func (n *number) UnmarshalJSON(raw []byte) error {
	switch string(raw) {
	case "true":
		*n = 1
	case "false":
		*n = 0
	default:
		if json.Unmarshal(raw, (*float64)(n)) != nil || math.Abs(float64(*n)) > 1e15 {
			return fmt.Errorf("%.40s is not a number between -1e15 and 1e15", raw)
		}
	}
	return nil
}

// Reward shows a group to the hook, but for the attempts that have failed, and adds what it returns to them.
func (h *Hook) Reward(ctx context.Context, step int, group rollout.Group) error {
	var attempts []*rollout.Attempt
	var episodes []episode
	for i, a := range group {
		if a.Failure == "" {
			e, err := h.episodeOf(a)
			if err != nil {
				return err
			}
			attempts = append(attempts, &group[i])
			episodes = append(episodes, e)
		}
	}
	if attempts == nil {
		return nil
	}
	q := questionOf(attempts[0].Task)
	request := map[string]any{"version": version, "step": step, "question": q, "episodes": episodes}
	var reply struct {
		echo
		Episodes []verdict `json:"episodes"`
	}
	err := h.call(ctx, request, &reply, func() error { return checkVerdicts(reply.Episodes, episodes, q.Text) })
	if err != nil {
		return err
	}
	for i, a := range attempts {
		reply.Episodes[i].apply(a)
	}
	return nil
}

func checkVerdicts(verdicts []verdict, episodes []episode, question string) error {
	if len(verdicts) != len(episodes) {
		return fmt.Errorf(`it was given %d "episodes", and returned %d`, len(episodes), len(verdicts))
	}
	for i, v := range verdicts {
		if err := v.check(episodes[i].Turns); err != nil {
			return fmt.Errorf("for episode %d of %.60q, %w", i+1, question, err)
		}
	}
	return nil
}

func (v verdict) check(turns []turn) error {
	numbers := slices.Concat(
		slices.Collect(maps.Values(v.Reward)), slices.Collect(maps.Values(v.Metrics)),
		v.TurnRewards, v.TurnAdvantages, slices.Concat(v.TokenAdvantages...),
	)
	hasAdvantages := v.TurnAdvantages != nil || v.TokenAdvantages != nil
	switch {
	case v.Reward == nil && v.TurnRewards == nil && !hasAdvantages && v.Drop == nil && v.Metrics == nil:
		return errors.New(`it returned no "reward", "turn_rewards", "turn_advantages", "token_advantages", "drop" or "metrics"`)
	case v.TurnRewards != nil && len(v.TurnRewards) != len(turns):
		return fmt.Errorf(`"turn_rewards" needs one number for each of the %d turns, and has %d`, len(turns), len(v.TurnRewards))
	case v.TurnAdvantages != nil && len(v.TurnAdvantages) != len(turns):
		return fmt.Errorf(`"turn_advantages" needs one number for each of the %d turns, and has %d`, len(turns), len(v.TurnAdvantages))
	case v.TokenAdvantages != nil && v.TurnAdvantages != nil:
		return errors.New(`it returned both "turn_advantages" and "token_advantages": give one of them`)
	case v.TokenAdvantages != nil && len(v.TokenAdvantages) != len(turns):
		return fmt.Errorf(`"token_advantages" needs one list for each of the %d turns, and has %d`, len(turns), len(v.TokenAdvantages))
	case slices.Contains(numbers, nil):
		return errors.New("it returned null where a number belongs")
	}
	for i, advantages := range v.TokenAdvantages {
		if tokens := len(turns[i].ActionTokens); len(advantages) != tokens {
			return fmt.Errorf(`"token_advantages" needs one number for each of the %d "action_tokens" of turn %d, and has %d`,
				tokens, i+1, len(advantages))
		}
	}
	return nil
}

func valuesOf(numbers []*number) (values []float64) {
	for _, n := range numbers {
		values = append(values, float64(*n))
	}
	return values
}

func (v verdict) apply(a *rollout.Attempt) {
	for _, name := range slices.Sorted(maps.Keys(v.Reward)) {
		part := rollout.Part{Name: name, Value: float64(*v.Reward[name]), Note: v.Note}
		if i := slices.IndexFunc(a.Reward, func(p rollout.Part) bool { return p.Name == name }); i >= 0 {
			a.Reward[i].Value += part.Value
		} else {
			a.Reward = append(a.Reward, part)
			v.Note = "" // only the first new part carries it
		}
	}
	if v.Note != "" {
		a.Reward = append(a.Reward, rollout.Part{Name: "hook", Note: v.Note})
	}
	for i, value := range v.TurnRewards {
		a.Turns()[i].Earn(rollout.Part{Name: "turns", Value: float64(*value)})
	}
	a.TurnAdvantages = append(a.TurnAdvantages, valuesOf(v.TurnAdvantages)...)
	for _, advantages := range v.TokenAdvantages {
		a.TokenAdvantages = append(a.TokenAdvantages, valuesOf(advantages))
	}
	if v.Drop != nil && *v.Drop {
		a.Excluded = true
	}
	a.Metrics = map[string]float64{}
	for name, value := range v.Metrics {
		a.Metrics[name] = float64(*value)
	}
}
