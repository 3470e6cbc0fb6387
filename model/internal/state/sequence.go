package state

import "slices"

// A Sequence holds the pages of some tokens, and perhaps room for more.
type Sequence struct {
	cache  *Cache
	root   *page
	pages  []*page
	length int
	slot   int32
}

// Open returns a sequence of the tokens, with room for so many in all, and adds what it lacks to the pending work.
// Its Cost must be available, and a slot. It may not be released before that work is taken.
func (m Match) Open(room int) *Sequence {
	c := m.cache
	s := &Sequence{cache: c, root: &c.roots[m.under]}
	if m.inherits {
		m.last, m.tail = m.tail, nil
	}
	for p := m.last; p.parent != nil; p = p.parent {
		c.hold(p)
		s.pages = append(s.pages, p)
		s.length += len(p.tokens)
	}
	slices.Reverse(s.pages)

	// Making room may drop the tail from the tree. Its state stays on the device until after the early copies.
	isLate := m.tail != nil && m.length-s.length > m.tail.computed
	s.Reserve(room)
	if m.tail != nil {
		own := s.pages[s.length/c.pageSize]
		fork := Copy{From: m.tail.number, To: own.number}
		own.isCopied = isLate
		if isLate {
			c.work.LateCopies = append(c.work.LateCopies, fork)
		} else {
			c.work.EarlyCopies = append(c.work.EarlyCopies, fork)
		}
	}
	written := s.write(m.tokens[s.length:])
	c.written = append(c.written, written...)
	hasFill := m.length < len(m.tokens)
	if c.slots.count > 0 {
		s.takeSlot(m.snapshot, hasFill)
	}
	if hasFill {
		fill := Fill{Under: m.under, Table: s.Table(), Slot: s.slot, Start: m.length, Tokens: m.tokens[m.length:]}
		c.work.Fills = append(c.work.Fills, fill)
	}
	return s
}

// Reserve makes room for so many tokens in all. If too few pages are available, it takes none and returns false.
func (s *Sequence) Reserve(room int) bool {
	wanted := s.cache.pagesFor(room)
	if wanted-len(s.pages) > s.cache.Available() {
		return false
	}
	for len(s.pages) < wanted {
		parent := s.root
		if len(s.pages) > 0 {
			parent = s.pages[len(s.pages)-1]
		}
		s.pages = append(s.pages, s.cache.allocate(parent))
	}
	return true
}

// Append records tokens whose state the device has written into the reserved room.
func (s *Sequence) Append(tokens []int32) {
	for _, p := range s.write(tokens) {
		p.computed = len(p.tokens)
	}
}

// write returns the pages that the tokens went to.
func (s *Sequence) write(tokens []int32) []*page {
	size := s.cache.pageSize
	first := s.length / size
	for _, token := range tokens {
		p := s.pages[s.length/size]
		p.tokens = append(p.tokens, token)
		s.length++
	}
	return s.pages[first:s.cache.pagesFor(s.length)]
}

// Table returns the numbers of the sequence's pages.
func (s *Sequence) Table() []int32 {
	table := make([]int32, len(s.pages))
	for i, p := range s.pages {
		table[i] = p.number
	}
	return table
}

// Slot returns the number of the sequence's slot, or 0 if the cache has none.
func (s *Sequence) Slot() int32 { return s.slot }

// Trim frees the room that no token has taken.
func (s *Sequence) Trim() {
	used := s.cache.pagesFor(s.length)
	for _, p := range slices.Backward(s.pages[used:]) {
		s.cache.discard(p)
	}
	s.pages = s.pages[:used]
}

// Release ends the sequence. Its tokens stay cached as an idle prefix.
func (s *Sequence) Release() {
	s.Trim()
	if s.cache.slots.count > 0 {
		s.leaveSlot()
	}
	for _, p := range slices.Backward(s.pages) {
		s.cache.release(p)
	}
	s.pages = nil
}
