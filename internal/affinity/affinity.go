// Package affinity deals work out in turn, while keeping together the work that has one key.
package affinity

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// remembered is far more keys than are ever in use at once.
const remembered = 1 << 17

// A Table numbers keys in the order in which they first come. Its zero value is ready, and it is safe for concurrent use.
type Table struct {
	mutex   sync.Mutex
	issued  uint64
	tickets *simplelru.LRU[uint64, uint64]
}

// Ticket returns a key's number, which the caller takes modulo the number of its workers.
// The key 0 gets a new one every time, and so may a key that has long gone unused.
func (t *Table) Ticket(key uint64) uint64 {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.tickets == nil {
		t.tickets, _ = simplelru.NewLRU[uint64, uint64](remembered, nil) // which refuses only a size below 1
	}
	if ticket, isKnown := t.tickets.Get(key); isKnown {
		return ticket
	}
	ticket := t.issued
	t.issued++
	if key != 0 {
		t.tickets.Add(key, ticket)
	}
	return ticket
}
