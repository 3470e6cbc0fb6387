package engine

import (
	"cmp"
	"slices"

	"github.com/forage/forage/model/internal/state"
)

// One page in HeadroomShare is kept from new episodes.
const HeadroomShare = 8

// A scheduler decides which rows are decoded, and who holds the cache's pages. It has no tensors and no clock.
//
// Older episodes go first, and rows of no episode, such as a judge's, before any: an episode may be waiting for just that.
// When pages run out, idle prefixes go. Then the youngest holder is paused, and is prefilled again when its turn comes.
// The cache holds at least one whole context, so the oldest row can always go on.
//
// A row's last token is never cached: decoding starts from it, so that every row, a fork included, draws its own first token.
type scheduler struct {
	cache        *state.Cache
	slots, chunk int
	headroom     int // pages that an episode must leave, when it starts, for those under way to grow into

	running, waiting []*row     // each in order of rank
	episodes         []*episode // that are not over, oldest first
	bySignal         map[<-chan struct{}]*episode
	arrivals         int
}

// An episode is the requests that share a KeepUntil.
type episode struct {
	over <-chan struct{}
	age  int
	// kept holds the pages of its finished rows while it searches, until its next row starts.
	kept       []*state.Sequence
	isUnderWay bool
}

// A rank orders claims on rows and pages. The lesser goes first.
type rank struct{ age, arrival int }

func (a rank) compare(b rank) int {
	return cmp.Or(cmp.Compare(a.age, b.age), cmp.Compare(a.arrival, b.arrival))
}

func byRank(a, b *row) int { return a.rank.compare(b.rank) }

func newScheduler(slots, chunk int, sizes Sizes) *scheduler {
	return &scheduler{
		cache: state.NewCache(sizes.Pages, sizes.Page).WithSlots(sizes.States),
		slots: slots, chunk: chunk, headroom: sizes.Pages / HeadroomShare,
		bySignal: map[<-chan struct{}]*episode{},
	}
}

// add queues rows that have arrived.
func (s *scheduler) add(rows []*row) {
	for _, r := range rows {
		s.arrivals++
		r.rank.arrival = s.arrivals
		if over := r.job.KeepUntil; over != nil {
			if s.bySignal[over] == nil {
				s.bySignal[over] = &episode{over: over, age: s.arrivals}
				s.episodes = append(s.episodes, s.bySignal[over])
			}
			r.episode = s.bySignal[over]
			r.rank.age = r.episode.age
		}
		s.waiting = insert(s.waiting, r)
		s.match(r).Renew() // or the rows before it would make room by dropping its prefix
	}
}

func (s *scheduler) match(r *row) state.Match {
	return s.cache.Match(r.job.under, r.tokens[:len(r.tokens)-1])
}

func insert(rows []*row, r *row) []*row {
	at, _ := slices.BinarySearchFunc(rows, r, byRank)
	return slices.Insert(rows, at, r)
}

// budget is how many tokens a row may sample in one round.
func (s *scheduler) budget(r *row) int {
	return min(s.chunk, len(r.job.Context)+r.job.MaxTokens-len(r.tokens))
}

// room is how many tokens a row may have cached by the end of the round.
func (s *scheduler) room(r *row) int { return len(r.tokens) - 1 + s.budget(r) }

// plan chooses the rows of the next round, and returns what must be done before they are decoded. If no row can run because
// searching episodes hold the pages, then with isImpatient they lose them: they may be waiting for one of those rows.
func (s *scheduler) plan(isImpatient bool) state.Work {
	s.dropEpisodesThatAreOver()
	for i := 0; i < len(s.running); {
		if r := s.running[i]; r.sequence.Reserve(s.room(r)) {
			i++
		} else {
			s.youngestHolder().pause()
		}
	}
	for len(s.waiting) > 0 && len(s.running) < s.slots {
		if !s.admit(s.waiting[0], isImpatient && len(s.running) == 0) {
			break
		}
	}
	return s.cache.TakeWork()
}

func (s *scheduler) dropEpisodesThatAreOver() {
	s.episodes = slices.DeleteFunc(s.episodes, func(e *episode) bool {
		if !isClosed(e.over) {
			return false
		}
		e.release()
		delete(s.bySignal, e.over)
		return true
	})
}

// admit starts the first waiting row, if it can have the pages.
func (s *scheduler) admit(r *row, outranksAll bool) bool {
	headroom := 0
	if e := r.episode; e != nil {
		e.release() // the row finds them again, as the cache's newest prefixes
		if !e.isUnderWay && !outranksAll {
			headroom = s.headroom
		}
	}
	for {
		match := s.match(r)
		spare := s.cache.Available() - match.Cost(s.room(r))
		lacksRoom := spare < 0 || !s.cache.HasSlot()
		if lacksRoom || spare < headroom {
			if youngest := s.youngestHolder(); youngest != nil {
				if !outranksAll && youngest.rank.compare(r.rank) < 0 {
					return false
				}
				if lacksRoom {
					youngest.pause()
					continue
				}
			}
		}
		r.sequence = match.Open(s.room(r))
		s.waiting = s.waiting[1:]
		s.running = insert(s.running, r)
		if r.episode != nil {
			r.episode.isUnderWay = true
		}
		return true
	}
}

// A holder is a running row, or an episode that keeps pages.
type holder struct {
	rank  rank
	pause func()
}

// youngestHolder returns nil if no page is held.
func (s *scheduler) youngestHolder() (youngest *holder) {
	if len(s.running) > 0 {
		r := s.running[len(s.running)-1]
		youngest = &holder{r.rank, func() { s.pauseRow(r) }}
	}
	for _, e := range slices.Backward(s.episodes) {
		if len(e.kept) == 0 {
			continue
		}
		if youngest == nil || e.age >= youngest.rank.age {
			youngest = &holder{rank{e.age, s.arrivals + 1}, e.pause}
		}
		break
	}
	return youngest
}

func (s *scheduler) pauseRow(r *row) {
	s.stop(r)
	r.sequence.Release()
	s.waiting = insert(s.waiting, r)
	if r.episode != nil {
		r.episode.isUnderWay = false
	}
}

func (e *episode) pause() {
	e.release()
	e.isUnderWay = false
}

func (e *episode) release() {
	for _, sequence := range e.kept {
		sequence.Release()
	}
	e.kept = nil
}

func (s *scheduler) stop(r *row) {
	s.running = slices.DeleteFunc(s.running, func(other *row) bool { return other == r })
}

// extend records the tokens that a running row has sampled.
func (s *scheduler) extend(r *row, sampled []int32) {
	cached := len(r.tokens) - 1
	r.tokens = append(r.tokens, sampled...)
	r.sequence.Append(r.tokens[cached : len(r.tokens)-1])
}

// finish ends a running row. Its episode keeps the pages, and gives up the row.
func (s *scheduler) finish(r *row) {
	s.stop(r)
	if r.episode == nil || isClosed(r.episode.over) {
		r.sequence.Release()
		return
	}
	r.sequence.Trim()
	r.episode.kept = append(r.episode.kept, r.sequence)
}

// abandon ends and returns the rows that are no longer wanted, wherever they are.
func (s *scheduler) abandon(isUnwanted func(*row) bool) (abandoned []*row) {
	for _, r := range slices.Clone(s.running) {
		if isUnwanted(r) {
			s.finish(r)
			abandoned = append(abandoned, r)
		}
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(r *row) bool {
		if !isUnwanted(r) {
			return false
		}
		abandoned = append(abandoned, r)
		return true
	})
	return abandoned
}

func isClosed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
