package state

import (
	"container/list"
	"slices"
)

// A recurrent layer sums a whole sequence up in a state that cannot be cut back to an earlier token. Such states lie in slots,
// of which every open sequence has one. A prefix can then be reused only up to a snapshot: a slot that was left at just that token.

// A snapshot is the state after some of a page's tokens.
type snapshot struct {
	page   *page
	offset int // how many of them
	slot   int32
	// idle is its place among the snapshots. It is nil while the pending work has yet to compute the state, in a sequence's own slot.
	idle *list.Element
}

type slots struct {
	count     int
	free      []int32
	snapshots list.List   // the one that was taken or renewed longest ago first
	pending   []*snapshot // at the ends of the pending fills
}

// WithSlots gives an empty cache so many slots. A model that has no recurrent layer takes none.
func (c *Cache) WithSlots(count int) *Cache {
	c.slots.count = count
	for number := count - 1; number >= 0; number-- {
		c.slots.free = append(c.slots.free, int32(number))
	}
	return c
}

// AvailableSlots counts those that no sequence holds.
func (c *Cache) AvailableSlots() int { return len(c.slots.free) + c.slots.snapshots.Len() }

// HasSlot reports whether another sequence can be opened, if it has the pages.
func (c *Cache) HasSlot() bool { return c.slots.count == 0 || c.AvailableSlots() > 0 }

// take drops the oldest snapshot if no slot is free. Its state stays on the device until something is copied over it.
func (s *slots) take() int32 {
	if len(s.free) == 0 {
		s.drop(s.snapshots.Front().Value.(*snapshot))
	}
	slot := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	return slot
}

func (s *slots) drop(old *snapshot) {
	old.unlink()
	s.snapshots.Remove(old.idle)
	s.free = append(s.free, old.slot)
}

func (s *snapshot) unlink() {
	s.page.snapshots = slices.DeleteFunc(s.page.snapshots, func(other *snapshot) bool { return other == s })
}

// takeSlot gives a sequence that has just been opened its slot, and the state that it starts from.
func (s *Sequence) takeSlot(from *snapshot, hasFill bool) {
	c := s.cache
	s.slot = c.slots.take()
	switch {
	case from == nil || from.slot == s.slot:
	case from.idle == nil:
		c.work.LateSlotCopies = append(c.work.LateSlotCopies, Copy{From: from.slot, To: s.slot})
	default:
		c.work.EarlySlotCopies = append(c.work.EarlySlotCopies, Copy{From: from.slot, To: s.slot})
	}
	if hasFill {
		c.slots.pending = append(c.slots.pending, s.markEnd())
	}
}

// markEnd notes in the tree that the sequence's slot holds the state after its last token.
func (s *Sequence) markEnd() *snapshot {
	last, size := s.length-1, s.cache.pageSize
	end := &snapshot{page: s.pages[last/size], offset: last%size + 1, slot: s.slot}
	end.page.snapshots = append(end.page.snapshots, end)
	return end
}

// leaveSlot keeps the state of a sequence that ends as a snapshot.
func (s *Sequence) leaveSlot() {
	slots := &s.cache.slots
	if s.length == 0 {
		slots.free = append(slots.free, s.slot)
		return
	}
	end := s.markEnd()
	end.idle = slots.snapshots.PushBack(end)
}

// snapshotFills keeps the states at the ends of the pending fills as far as there are slots, for siblings that come in a later round.
func (c *Cache) snapshotFills() {
	spare := c.AvailableSlots()
	for i, end := range c.slots.pending {
		if i >= spare {
			end.unlink()
			continue
		}
		fork := Copy{From: end.slot, To: c.slots.take()}
		c.work.LateSlotCopies = append(c.work.LateSlotCopies, fork)
		end.slot = fork.To
		end.idle = c.slots.snapshots.PushBack(end)
	}
	c.slots.pending = nil
}

// searchSnapshots is search for a cache that has slots.
func (m *Match) searchSnapshots(parent *page, start int) {
	for _, child := range parent.children {
		shared := SharedPrefix(child.tokens, m.tokens[start:])
		for _, s := range child.snapshots {
			// What the fills compute comes too late for a sequence with a fill of its own.
			isInTime := s.idle != nil || start+s.offset == len(m.tokens)
			if s.offset <= shared && start+s.offset > m.length && isInTime {
				m.endAt(s, start)
			}
		}
		if shared == m.cache.pageSize {
			m.searchSnapshots(child, start+shared)
		}
	}
}

// endAt takes a snapshot in a page that starts at some position.
func (m *Match) endAt(s *snapshot, start int) {
	m.snapshot, m.length = s, start+s.offset
	if s.offset == m.cache.pageSize {
		m.last, m.tail, m.inherits = s.page, nil, false
		return
	}
	m.last, m.tail = s.page.parent, s.page
	m.inherits = s.page.holders == 0 && s.offset == len(s.page.tokens)
}
