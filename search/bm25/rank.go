package bm25

import (
	"cmp"
	"container/heap"
	"context"
	"math"
	"math/bits"
	"slices"
	"strings"
	"sync"
)

type match struct {
	position uint32
	score    points
}

// cursors returns a cursor for each distinct term of the query that the corpus has.
func (x *Index) cursors(query string) (cursors []*cursor, err error) {
	repeats := map[string]float64{}
	for word := range strings.FieldsSeq(query) {
		for _, token := range x.analyzer.terms(word) {
			repeats[string(token.Term)]++
		}
	}
	for term, count := range repeats {
		l, err := x.list(term)
		if err != nil {
			return nil, err
		}
		if l.count > 0 {
			with, without := float64(l.count), float64(x.Len()-l.count)
			idf := math.Log(1 + (without+0.5)/(with+0.5))
			cursors = append(cursors, newCursor(l, x.formula, count*idf))
		}
	}
	return cursors, nil
}

// rank returns the top matches, best first. The documents that hold a rare term go first: they are few,
// and likely to win, which sets a high bar for all the others.
func rank(ctx context.Context, cursors []*cursor, top int) ([]match, error) {
	slices.SortFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.bound, b.bound) })
	postings := 0
	for _, c := range cursors {
		postings += c.count
	}
	best := leaders{top: top}
	common := len(cursors)
	for spare := postings / rareShare; top <= mostToSearch && common > 0 && cursors[common-1].count <= spare; common-- {
		spare -= cursors[common-1].count
	}
	maxScore(ctx, cursors, common, &best)
	best.early = slices.Clone(best.matches)
	for _, c := range cursors[:common] {
		c.rewind()
	}
	maxScore(ctx, cursors[:common], 0, &best)
	return best.inOrder(), ctx.Err()
}

const (
	rareShare    = 256 // the rare terms have at most one in this many of a query's postings
	mostToSearch = 128 // leaders, for one that has been met before
)

// maxScore (Turtle and Flood, 1995) offers the leaders each document that holds a term other than the first few, which are
// optional. A term also becomes so once it and all weaker ones cannot reach the bar together. Its list is then no
// longer read, only probed for documents that the other terms have brought within reach.
func maxScore(ctx context.Context, cursors []*cursor, optional int, best *leaders) {
	weakest := make([]points, len(cursors)+1) // the most that the first i terms can add
	for i, c := range cursors {
		weakest[i+1] = weakest[i] + c.bound
	}
	weakestHere := slices.Clone(weakest) // the same, within a window
	w := windows.Get().(*window)
	defer windows.Put(w)

	// The first windows are short, since nothing is pruned until there are leaders.
	for size := uint32(64); ctx.Err() == nil; size = min(2*size, windowSize) {
		for optional < len(cursors) && weakest[optional+1] <= best.bar {
			optional++
		}
		w.start = exhausted
		for _, c := range cursors[optional:] {
			w.start = min(w.start, c.position())
		}
		if w.start == exhausted {
			return
		}
		for _, c := range cursors[optional:] {
			c.pour(w, w.start+size)
		}
		for i, c := range cursors[:optional] {
			weakestHere[i+1] = weakestHere[i] + c.boundWithin(w.start, w.start+size)
		}
		left := w.drain(best.bar - weakestHere[optional])
		for i := optional - 1; i >= 0 && len(left) > 0; i-- {
			left = cursors[i].addTo(left, best.bar-weakestHere[i])
		}
		for _, m := range left {
			best.offer(m)
		}
	}
}

const windowSize = 4096

// A window sums scores for a stretch of the corpus, in a table that stays in the processor's cache.
type window struct {
	start   uint32
	scores  [windowSize]points
	touched [windowSize / 64]uint64
	drained [windowSize]match
}

var windows = sync.Pool{New: func() any { return new(window) }}

func (w *window) add(position uint32, score points) {
	i := (position - w.start) % windowSize
	w.scores[i] += score
	w.touched[i/64] |= 1 << (i % 64)
}

// drain returns the documents that beat a score, in order, and leaves the window empty.
func (w *window) drain(toBeat points) []match {
	kept := 0
	for word, set := range &w.touched {
		w.touched[word] = 0
		for ; set != 0; set &= set - 1 {
			i := 64*word + bits.TrailingZeros64(set)
			w.drained[kept] = match{w.start + uint32(i), w.scores[i]}
			kept += isLess(toBeat, w.scores[i])
			w.scores[i] = 0
		}
	}
	return w.drained[:kept]
}

// isLess is 1 or 0, for where a branch could not be foreseen.
func isLess(a, b int64) int { return int(uint64(a-b) >> 63) }

// leaders is a heap of the best matches so far, with the worst on top.
type leaders struct {
	matches []match
	early   []match // which had all their terms counted, and may come again with fewer
	top     int
	bar     points // which a document must beat to tie with the worst
}

func (l *leaders) offer(m match) {
	switch {
	case slices.ContainsFunc(l.early, func(e match) bool { return e.position == m.position }):
	case len(l.matches) < l.top:
		heap.Push(l, m)
	case bestFirst(m, l.matches[0]) < 0:
		l.matches[0] = m
		heap.Fix(l, 0)
	}
	if len(l.matches) == l.top {
		l.bar = l.matches[0].score - 1
	}
}

func bestFirst(a, b match) int {
	return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.position, b.position))
}

func (l *leaders) inOrder() []match {
	slices.SortFunc(l.matches, bestFirst)
	return l.matches
}

func (l *leaders) Len() int           { return len(l.matches) }
func (l *leaders) Less(i, j int) bool { return bestFirst(l.matches[i], l.matches[j]) > 0 }
func (l *leaders) Swap(i, j int)      { l.matches[i], l.matches[j] = l.matches[j], l.matches[i] }
func (l *leaders) Push(m any)         { l.matches = append(l.matches, m.(match)) }
func (l *leaders) Pop() any           { panic("a leader is only ever replaced") }
