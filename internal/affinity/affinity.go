// Package affinity deals work out in turn, while keeping together the work that has one key.
package affinity

import "sync"

// remembered is far more keys than are ever in use at once.
const remembered = 1 << 16

// A Table numbers keys in the order in which they first come. It is safe for concurrent use.
type Table struct {
	mutex         sync.Mutex
	issued        uint64
	recent, older map[uint64]uint64
}

// Ticket returns a key's number, which the caller takes modulo the number of its workers.
// The key 0 gets a new one every time, and so may a key that has long gone unused.
func (t *Table) Ticket(key uint64) uint64 {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	ticket, isKnown := t.recent[key]
	if !isKnown {
		ticket, isKnown = t.older[key]
	}
	if !isKnown || key == 0 {
		ticket, t.issued = t.issued, t.issued+1
	}
	if t.recent == nil || len(t.recent) == remembered {
		t.recent, t.older = map[uint64]uint64{}, t.recent
	}
	t.recent[key] = ticket
	return ticket
}
