package hook

import (
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/train/rollout"
)

// Details lists, with commas between, what a reward hook is shown of each turn beyond the usual.
type Details string

// The details.
const (
	LogProbs  = "logprobs"
	Entropies = "entropies"
	Tokens    = "tokens"
)

func (d Details) list() []string { return strings.Fields(strings.ReplaceAll(string(d), ",", " ")) }

// Has reports whether a detail is listed.
func (d Details) Has(detail string) bool { return slices.Contains(d.list(), detail) }

// Validate returns an error that starts with the setting's key.
func (d Details) Validate() error {
	for _, detail := range d.list() {
		if !slices.Contains([]string{LogProbs, Entropies, Tokens}, detail) {
			return fmt.Errorf("show has %q, and may have only logprobs, entropies and tokens, with commas between", detail)
		}
	}
	return nil
}

// AddTo gives the record of an attempt the sampler's numbers that are listed.
func (d Details) AddTo(turns []rollout.TurnRecord, a rollout.Attempt) {
	for i, turn := range a.Turns() {
		if d.Has(LogProbs) {
			turns[i].LogProbs = turn.Action.LogProbs
		}
		if d.Has(Entropies) {
			turns[i].Entropies = turn.Action.Entropies
		}
	}
}

// A turn is one as a hook sees it.
type turn struct {
	rollout.TurnRecord
	Tokens []string `json:"tokens,omitempty"`
}

// turnsOf takes the record of an attempt. It fails if a detail is not known, as for an episode that was saved without it.
func (h *Hook) turnsOf(records []rollout.TurnRecord, a rollout.Attempt) ([]turn, error) {
	h.details.AddTo(records, a)
	turns := make([]turn, len(records))
	for i, r := range records {
		if h.details.Has(LogProbs) && len(r.LogProbs) == 0 || h.details.Has(Entropies) && len(r.Entropies) == 0 {
			return nil, fmt.Errorf("reward.show is %s, but the episodes were sampled or saved without some of those", h.details)
		}
		turns[i].TurnRecord = r
		for j := 0; h.details.Has(Tokens) && j < len(r.ActionTokens); j++ {
			turns[i].Tokens = append(turns[i].Tokens, string(h.speller.spell(r.ActionTokens[j])))
		}
	}
	return turns, nil
}

// Show has later calls of Reward send these details. spell gives a token's bytes.
func (h *Hook) Show(d Details, spell func(token int32) []byte) {
	h.details = d
	h.speller = &speller{spell}
}

// A speller lies behind a pointer, so that a Hook stays comparable.
type speller struct{ spell func(token int32) []byte }
