package state

import (
	"cmp"

	"github.com/forage/forage/model/lm"
)

// A Match is as much of some tokens as the cache holds. It is valid until the cache next changes.
type Match struct {
	cache  *Cache
	under  lm.Weights
	tokens []int32

	last   *page // the last of the full pages that match, or the root
	length int   // in tokens, of those and of the tail
	tail   *page // a child of last whose first tokens match, if any
	// inherits says that the tail is idle and matches to its end, so that the sequence can go on in it with no copy.
	inherits bool
	snapshot *snapshot // at which it ends, if the cache has slots and anything matches
}

// Match finds the longest cached prefix of the tokens, as these weights compute them.
func (c *Cache) Match(under lm.Weights, tokens []int32) Match {
	best := Match{cache: c, under: under, tokens: tokens, last: &c.roots[under]}
	if c.slots.count > 0 {
		best.searchSnapshots(best.last, 0)
	} else {
		best.search(best.last, 0)
	}
	return best
}

// search tries every child, since sequences that happen to sample the same tokens leave pages that are equal.
func (m *Match) search(parent *page, start int) {
	if start > m.length {
		m.last, m.length = parent, start
		m.tail, m.inherits = nil, false
	}
	wanted := m.tokens[start:]
	for _, child := range parent.children {
		shared := SharedPrefix(child.tokens, wanted)
		if shared == m.cache.pageSize {
			m.search(child, start+shared)
			continue
		}
		// What is not computed yet can be copied only after the fills, which is too late for a sequence with a fill of its own.
		if shared < len(wanted) || child.isCopied {
			shared = min(shared, child.computed)
		}
		inherits := child.holders == 0 && shared == len(child.tokens)
		if shared > 0 && (start+shared > m.length || start+shared == m.length && inherits) {
			m.last, m.length = parent, start+shared
			m.tail, m.inherits = child, inherits
		}
	}
}

// Renew makes the match the last of the idle prefixes to be dropped.
func (m Match) Renew() {
	if m.snapshot != nil && m.snapshot.idle != nil {
		m.cache.slots.snapshots.MoveToBack(m.snapshot.idle)
	}
	for p := cmp.Or(m.tail, m.last); p.parent != nil && p.holders == 0; p = p.parent {
		m.cache.idle.MoveToBack(p.idle)
	}
}

// Cost counts the available pages that Open takes.
func (m Match) Cost(room int) int {
	cost := m.cache.pagesFor(room)
	for p := m.last; p.parent != nil; p = p.parent {
		if p.holders > 0 {
			cost--
		}
	}
	return cost
}
