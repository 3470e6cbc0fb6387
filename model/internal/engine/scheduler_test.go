package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/forage/forage/model/internal/state"
	"github.com/forage/forage/model/lm"
)

// A world stands in for the device and for the callers. In place of keys and values, a page holds for each token
// a hash of the weights and of every token up to that one, so a page that is wrong in any way shows.
type world struct {
	*testing.T
	*scheduler
	random         *rand.Rand
	page, context  int
	device         [][]uint64
	states         []uint64 // by slot: the hash of a whole sequence, in place of its recurrent state
	callers        []*caller
	finished       map[*state.Sequence]*row // whose sequences an episode may be keeping
	idleRounds     int
	seen           map[string]int // events, to show that the worlds reach them all
	prompts        [][]int32
	hasBeenStarted map[*row]bool
}

// A caller plays one episode. It samples, searches, and now and then waits for a judge.
type caller struct {
	tokens    []int32
	under     lm.Weights
	over      chan struct{}
	turns     int
	searching int    // rounds until it asks again
	rows      []*row // of the request under way
	isJudged  bool   // that request is a judge's
}

func hashOn(hash uint64, token int32) uint64 { return (hash ^ uint64(token+1)) * 0x9e3779b97f4a7c15 }

func hashes(under lm.Weights, tokens []int32) (list []uint64) {
	hash := uint64(under) + 1
	for _, token := range tokens {
		hash = hashOn(hash, token)
		list = append(list, hash)
	}
	return list
}

// text has so few different tokens that sequences often agree by chance.
func (w *world) text(length int) (tokens []int32) {
	for range length {
		tokens = append(tokens, w.random.Int32N(3))
	}
	return tokens
}

func newWorld(t *testing.T, seed uint64, isRecurrent bool, seen map[string]int) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	w := &world{T: t, random: random, page: 1 << random.IntN(4), context: 24 + random.IntN(40), seen: seen}
	w.finished, w.hasBeenStarted = map[*state.Sequence]*row{}, map[*row]bool{}
	oneContext := (w.context + w.page - 1) / w.page
	pages := oneContext + random.IntN(1+oneContext*random.IntN(6))
	rows := 1 + random.IntN(8)
	if isRecurrent {
		w.states = make([]uint64, 2*rows)
	}
	w.scheduler = newScheduler(rows, 1+random.IntN(6), Sizes{Pages: pages, Page: w.page, States: len(w.states)})
	for range pages {
		w.device = append(w.device, make([]uint64, w.page))
	}
	for range 3 {
		w.prompts = append(w.prompts, w.text(1+random.IntN(14)))
	}
	for range 1 + random.IntN(20) {
		w.callers = append(w.callers, &caller{
			tokens: w.prompts[random.IntN(3)], under: lm.Weights(random.IntN(6) / 5), over: make(chan struct{}),
			turns: 1 + random.IntN(4), searching: random.IntN(8),
		})
	}
	return w
}

// ask sends a caller's next request, or ends its episode.
func (w *world) ask(c *caller) {
	room := w.context - len(c.tokens)
	if c.turns == 0 || room < 1 {
		close(c.over)
		return
	}
	j := &job{under: c.under, Request: lm.Request{
		Context: c.tokens, Seeds: make([]lm.Seed, 1+w.random.IntN(5)/2), MaxTokens: 1 + w.random.IntN(min(room, 12)), KeepUntil: c.over,
	}}
	c.isJudged = !c.isJudged && w.random.IntN(5) == 0
	if c.isJudged {
		j.under = lm.Reference
		j.Context = w.text(1 + w.random.IntN(w.context-j.MaxTokens))
		j.KeepUntil = nil
	}
	j.unfinished, c.rows = len(j.Seeds), j.rows()
	w.add(c.rows)
}

func (w *world) moveCallers() {
	for _, c := range w.callers {
		switch {
		case c.rows != nil && c.rows[0].job.unfinished > 0:
			if w.random.IntN(150) == 0 {
				w.cancel(c)
			}
		case c.rows != nil:
			if !c.isJudged {
				c.tokens = slices.Concat(c.rows[w.random.IntN(len(c.rows))].tokens, w.text(w.random.IntN(9)))
				c.turns--
			}
			c.rows, c.searching = nil, w.random.IntN(4)
		case c.searching > 0:
			c.searching--
		default:
			w.ask(c)
		}
	}
	w.callers = slices.DeleteFunc(w.callers, func(c *caller) bool { return isClosed(c.over) })
}

func (w *world) cancel(c *caller) {
	for _, r := range w.abandon(func(r *row) bool { return r.job == c.rows[0].job }) {
		r.job.unfinished--
		w.noteFinished(r)
		w.seen["a cancellation"]++
	}
	if left := c.rows[0].job.unfinished; left != 0 {
		w.Fatalf("%d rows outlived their cancellation", left)
	}
	close(c.over)
}

func (w *world) noteFinished(r *row) {
	if r.sequence != nil {
		w.finished[r.sequence] = r
	}
}

// holders returns every sequence that holds pages, with its row.
func (w *world) holders() map[*state.Sequence]*row {
	rows := map[*state.Sequence]*row{}
	for _, r := range w.running {
		rows[r.sequence] = r
	}
	for _, e := range w.episodes {
		for _, sequence := range e.kept {
			rows[sequence] = w.finished[sequence]
		}
	}
	return rows
}

// holdings counts, for each page, the sequences that hold it and pass a test.
func (w *world) holdings(counts func(*state.Sequence) bool) map[int32]int {
	holdings := map[int32]int{}
	for sequence := range w.holders() {
		for _, page := range sequence.Table() {
			if counts(sequence) {
				holdings[page]++
			}
		}
	}
	return holdings
}

func every(*state.Sequence) bool { return true }

func (w *world) at(table []int32, position int) *uint64 {
	return &w.device[table[position/w.page]][position%w.page]
}

// prepare does the work as the runner does. It may write no page that a sequence from an earlier round holds.
func (w *world) prepare(work state.Work, older map[int32]int) {
	copyAll := func(copies []state.Copy, event string) {
		var read [][]uint64
		for _, c := range copies {
			read = append(read, slices.Clone(w.device[c.From]))
		}
		for i, c := range copies {
			if older[c.To] > 0 {
				w.Fatalf("page %d is copied over while it is held", c.To)
			}
			w.device[c.To] = read[i]
			w.seen[event]++
		}
	}
	copyAll(work.EarlyCopies, "an early copy")
	w.copyStates(work.EarlySlotCopies, "an early copy of a state")
	for _, fill := range work.Fills {
		w.advanceState(fill.Under, fill.Slot, fill.Start, fill.Tokens)
		hash := uint64(fill.Under) + 1
		if fill.Start > 0 {
			hash = *w.at(fill.Table, fill.Start-1)
		}
		for i, token := range fill.Tokens {
			if page := fill.Table[(fill.Start+i)/w.page]; older[page] > 0 {
				w.Fatalf("page %d is filled while it is held", page)
			}
			hash = hashOn(hash, token)
			*w.at(fill.Table, fill.Start+i) = hash
		}
	}
	copyAll(work.LateCopies, "a late copy")
	w.copyStates(work.LateSlotCopies, "a late copy of a state")
}

func (w *world) copyStates(copies []state.Copy, event string) {
	read := slices.Clone(w.states)
	for _, c := range copies {
		w.states[c.To] = read[c.From]
		w.seen[event]++
	}
}

func (w *world) advanceState(under lm.Weights, slot int32, start int, tokens []int32) {
	if w.states == nil {
		return
	}
	if start == 0 {
		w.states[slot] = uint64(under) + 1
	}
	for _, token := range tokens {
		w.states[slot] = hashOn(w.states[slot], token)
	}
}

func (w *world) decode(r *row, holdings map[int32]int) {
	sampled := w.text(1 + w.random.IntN(w.budget(r)))
	all, table := hashes(r.job.under, slices.Concat(r.tokens, sampled)), r.sequence.Table()
	for position := len(r.tokens) - 1; position < len(all)-1; position++ {
		if page := table[position/w.page]; holdings[page] != 1 {
			w.Fatalf("page %d is decoded into while %d sequences hold it", page, holdings[page])
		}
		*w.at(table, position) = all[position]
	}
	last := len(r.tokens) - 1
	w.advanceState(r.job.under, r.sequence.Slot(), last, slices.Concat(r.tokens[last:], sampled[:len(sampled)-1]))
	hasStopped := len(sampled) < w.budget(r)
	w.extend(r, sampled)
	if hasStopped || w.budget(r) == 0 {
		w.finish(r)
		w.noteFinished(r)
		r.job.unfinished--
	}
}

// audit checks that no page has leaked, and that every sequence reads what it would have computed alone.
func (w *world) audit() {
	holdings := w.holdings(every)
	if len(holdings)+w.cache.Available() != len(w.device) {
		w.Fatalf("%d pages are held and %d available, of %d", len(holdings), w.cache.Available(), len(w.device))
	}
	if held := len(w.holders()); w.states != nil && held+w.cache.AvailableSlots() != len(w.states) {
		w.Fatalf("%d states are held and %d available, of %d", held, w.cache.AvailableSlots(), len(w.states))
	}
	for sequence, r := range w.holders() {
		if last := len(r.tokens) - 2; w.states != nil && last >= 0 && w.states[sequence.Slot()] != hashes(r.job.under, r.tokens)[last] {
			w.Fatalf("%v has another sequence's state", r.tokens)
		}
		for position, want := range hashes(r.job.under, r.tokens[:len(r.tokens)-1]) {
			if *w.at(sequence.Table(), position) != want {
				w.Fatalf("position %d of %v holds another token's state", position, r.tokens)
			}
		}
	}
}

func (w *world) round() {
	w.moveCallers()
	before := w.holders()
	work := w.plan(w.idleRounds >= 3)
	started := 0
	for _, r := range w.running {
		if before[r.sequence] == nil {
			started++
			if w.hasBeenStarted[r] {
				w.seen["a row that was paused"]++
			}
			w.hasBeenStarted[r] = true
		}
	}
	if copies := len(work.EarlyCopies) + len(work.LateCopies); copies > started || len(w.running) > w.slots {
		w.Fatalf("%d rows started with %d copies, and %d run in %d slots", started, copies, len(w.running), w.slots)
	}
	w.prepare(work, w.holdings(func(s *state.Sequence) bool { return before[s] != nil }))
	w.audit()

	w.idleRounds++
	if len(w.waiting) > 0 && len(w.running) < w.slots {
		w.seen["a row that waits for pages"]++
	}
	holdings := w.holdings(every)
	for _, holders := range holdings {
		w.seen["a shared page"] += min(holders-1, 1)
	}
	for _, r := range slices.Clone(w.running) {
		w.decode(r, holdings)
		w.idleRounds = 0
	}
	w.audit()
}

func TestTheSchedulerEndsEveryEpisodeAndHarmsNoPage(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(800) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorld(t, seed, seed >= 400, seen)
			for rounds := 0; len(w.callers) > 0; rounds++ {
				if rounds > 20000 {
					t.Fatalf("%d episodes never end", len(w.callers))
				}
				w.round()
			}
			w.round()
			if w.cache.Available() != len(w.device) || len(w.bySignal)+len(w.running)+len(w.waiting) > 0 {
				t.Errorf("at the end %d of %d pages are available, and %d episodes are known",
					w.cache.Available(), len(w.device), len(w.bySignal))
			}
		})
	}
	t.Log(seen)
	for _, event := range []string{
		"a cancellation", "an early copy", "a late copy", "a row that was paused", "a row that waits for pages", "a shared page",
		"an early copy of a state", "a late copy of a state",
	} {
		if seen[event] < 100 {
			t.Errorf("the worlds had %s only %d times", event, seen[event])
		}
	}
}

func TestASearchingEpisodeKeepsItsPagesAndGivesUpItsRow(t *testing.T) {
	s, searching := newScheduler(1, 4, Sizes{Pages: 4, Page: 4}), make(chan struct{})
	start := func(over chan struct{}, tokens ...int32) *row {
		rows := (&job{Request: lm.Request{Context: tokens, Seeds: []lm.Seed{0}, MaxTokens: 1, KeepUntil: over}}).rows()
		s.add(rows)
		return rows[0]
	}
	run := func(r *row, isImpatient bool) (work state.Work, hasRun bool) {
		work = s.plan(isImpatient)
		hasRun = slices.Contains(s.running, r)
		if hasRun {
			s.extend(r, []int32{9})
			s.finish(r)
		}
		return work, hasRun
	}
	run(start(searching, 1, 2, 3, 4, 5, 6), false)
	for i := range int32(3) {
		if _, hasRun := run(start(nil, 10+i, 8, 8, 8, 8, 8, 8), false); !hasRun {
			t.Fatal("the only row was kept for an episode that is searching")
		}
	}
	if work, _ := run(start(searching, 1, 2, 3, 4, 5, 6, 9, 7), false); len(work.Fills) != 1 || work.Fills[0].Start != 6 {
		t.Fatalf("the episode came back to %+v", work)
	}
	long := start(make(chan struct{}), make([]int32, 12)...)
	if _, hasRun := run(long, false); hasRun {
		t.Error("a younger episode took the pages of one that is searching")
	}
	if _, hasRun := run(long, true); !hasRun {
		t.Error("the pages were never given up")
	}
}

func TestAFullCacheKeepsThePromptsOfRowsThatAreWaiting(t *testing.T) {
	const prompts = 4
	s := newScheduler(prompts, 8, Sizes{Pages: 4 * prompts, Page: 4})
	sampleAll := func(order ...int32) state.Work {
		for _, i := range order {
			s.add((&job{Request: lm.Request{Context: slices.Repeat([]int32{i}, 9), Seeds: []lm.Seed{0}, MaxTokens: 8}}).rows())
		}
		work := s.plan(false)
		for _, r := range slices.Clone(s.running) {
			s.extend(r, slices.Repeat([]int32{9}, 8))
			s.finish(r)
		}
		return work
	}
	if work := sampleAll(0, 1, 2, 3); len(work.Fills) != prompts {
		t.Fatalf("an empty cache was filled with %+v", work.Fills)
	}
	if work := sampleAll(3, 2, 1, 0); len(work.Fills) != 0 {
		t.Errorf("prefilled %+v again", work.Fills)
	}
}

func TestARecurrentStateIsReusedOnlyWhereOneWasLeft(t *testing.T) {
	s, prompt := newScheduler(2, 4, Sizes{Pages: 32, Page: 4, States: 8}), []int32{1, 2, 3, 4, 5, 6, 7}
	prefilled := func(siblings int, tokens ...int32) (count int) {
		s.add((&job{Request: lm.Request{Context: tokens, Seeds: make([]lm.Seed, siblings), MaxTokens: 2}}).rows())
		for len(s.waiting) > 0 {
			for _, fill := range s.plan(false).Fills {
				count += len(fill.Tokens)
			}
			for _, r := range slices.Clone(s.running) {
				s.extend(r, []int32{9, 9})
				s.finish(r)
			}
		}
		return count
	}
	got := []int{
		prefilled(3, prompt...),                        // once, though the third sibling starts a round later
		prefilled(1, append(prompt, 9, 9, 8, 8, 8)...), // only an observation
		prefilled(1, 1, 2, 3, 4, 5, 8, 8),              // all, since it parts from the others before any state
	}
	if want := []int{6, 3, 6}; !slices.Equal(got, want) {
		t.Errorf("prefilled %v, want %v", got, want)
	}
}
