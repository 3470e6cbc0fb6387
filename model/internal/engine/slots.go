package engine

import (
	"slices"
	"time"

	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// This file decides which row gets which slot. It is bookkeeping, with no tensors.
//
// A slot's cached tokens are those whose keys and values it holds, once the fills of the
// current round have run. A row's last token is never among them: decoding starts from
// it, so that every row, a fork included, draws its own first token.

type slot struct {
	index  int
	cached []int32
	under  lm.Weights // that computed what is cached
	row    *row       // nil if idle

	keepUntil <-chan struct{}
	idleSince time.Time
	lastUse   int // orders slots without a clock
	readyIn   int // the first wave of this round that may copy from it
}

// shared returns how many of the tokens the slot holds, as these weights compute them.
func (t *slot) shared(tokens []int32, under lm.Weights) int {
	if t.under != under {
		return 0
	}
	return transformer.SharedPrefix(t.cached, tokens)
}

// A fill brings a slot up to a row's context: tokens[:have] are there, or are copied from
// another slot, and the rest are prefilled.
type fill struct {
	slot, from int
	have       int
	tokens     []int32
	under      lm.Weights
}

type slots struct {
	all       []*slot
	active    int
	releases  int
	worthCopy int           // the fewest tokens that a copy must save
	patience  time.Duration // how long a slot is kept for an episode while other rows wait
}

func newSlots(count, worthCopy int, patience time.Duration) *slots {
	s := &slots{worthCopy: worthCopy, patience: patience}
	for i := range count {
		s.all = append(s.all, &slot{index: i})
	}
	return s
}

func (s *slots) busy() []*slot {
	return slices.DeleteFunc(slices.Clone(s.all), func(t *slot) bool { return t.row == nil })
}

func (s *slots) release(t *slot) {
	s.active, s.releases = s.active-1, s.releases+1
	t.keepUntil, t.idleSince, t.lastUse, t.row = t.row.job.KeepUntil, time.Now(), s.releases, nil
}

func (s *slots) forget() {
	for _, t := range s.all {
		t.cached, t.keepUntil, t.lastUse = nil, nil, 0
	}
}

// admit gives slots to as many rows as it can: first to those for which one was kept,
// then to those of no episode, then in order of arrival. Waves of fills must run in order,
// since a later one copies what an earlier one computes. Within a wave, copies come first, in order.
func (s *slots) admit(rows []*row) (waves [][]fill, waiting []*row) {
	holders := map[<-chan struct{}]int{} // how many slots hold each episode's history
	for _, t := range s.all {
		if t.readyIn = 0; t.row == nil {
			holders[t.keepUntil]++
		} else {
			holders[t.row.job.KeepUntil]++
		}
	}
	place := func(r *row, eligible func(*slot) bool) bool {
		t := s.bestIdle(r, eligible)
		if t == nil {
			return false
		}
		holders[t.keepUntil]--
		holders[r.job.KeepUntil]++
		f, wave := s.assign(t, r)
		if wave == len(waves) {
			waves = append(waves, nil)
		}
		waves[wave] = append(waves[wave], f)
		return true
	}
	rows = slices.DeleteFunc(rows, func(r *row) bool {
		episode := r.job.KeepUntil
		return episode != nil && holders[episode] > 0 && place(r, func(t *slot) bool { return t.keepUntil == episode })
	})
	isFree := func(t *slot) bool { return t.keepUntil == nil || isClosed(t.keepUntil) }
	isSpare := func(t *slot) bool { return holders[t.keepUntil] > 1 }
	// The last copy of a history goes only if most slots would otherwise stand idle.
	placeAfter := func(r *row, patience time.Duration) bool {
		return s.active < len(s.all) && (place(r, isFree) || place(r, isSpare) ||
			2*s.active < len(s.all) && place(r, func(t *slot) bool { return time.Since(t.idleSince) >= patience }))
	}
	// A row of no episode, such as a judge's, may be just what a kept slot's episode is waiting for.
	rows = slices.DeleteFunc(rows, func(r *row) bool { return r.job.KeepUntil == nil && placeAfter(r, 0) })
	for len(rows) > 0 && placeAfter(rows[0], s.patience) {
		rows = rows[1:]
	}
	return waves, rows
}

// bestIdle picks the eligible idle slot that holds most of the row's context, or else the
// one that has been idle longest.
func (s *slots) bestIdle(r *row, eligible func(*slot) bool) (best *slot) {
	most := -1
	for _, t := range s.all {
		if t.row != nil || !eligible(t) {
			continue
		}
		if shared := t.shared(r.tokens, r.job.under); shared > most || shared == most && t.lastUse < best.lastUse {
			best, most = t, shared
		}
	}
	return best
}

func (s *slots) assign(t *slot, r *row) (f fill, wave int) {
	wanted, under := r.tokens[:len(r.tokens)-1], r.job.under
	f = fill{slot: t.index, from: t.index, have: t.shared(wanted, under), tokens: wanted, under: under}
	best := f.have
	for _, source := range s.all {
		// Waiting for a wave costs about what a copy does.
		shared := source.shared(wanted, under)
		if worth := shared - s.worthCopy*(1+source.readyIn); worth > best {
			f.from, f.have, wave, best = source.index, shared, source.readyIn, worth
		}
	}
	t.cached, t.under, t.row, t.keepUntil, t.readyIn = wanted, under, r, nil, wave+1
	s.active++
	return f, wave
}
