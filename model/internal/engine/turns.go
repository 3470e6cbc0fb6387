package engine

import (
	"sync"
	"sync/atomic"

	"github.com/forage/forage/internal/lockstep"
)

// Deterministic engines that serve one group of callers must not overlap, since each one's round wakes
// the callers of the other. So the oldest engine that has one of the group's jobs goes first.
var (
	ranks atomic.Int64
	turns = ledger{jobs: map[*lockstep.Group]map[int64]int{}}
)

// A ledger counts each group's jobs by the rank of the engine that holds them.
type ledger struct {
	mutex sync.Mutex
	jobs  map[*lockstep.Group]map[int64]int
}

// join records that a caller has started to wait for an engine.
func (l *ledger) join(callers *lockstep.Group, rank int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.jobs[callers] == nil {
		l.jobs[callers] = map[int64]int{}
	}
	l.jobs[callers][rank]++
	callers.Add(-1)
}

// leave undoes join.
func (l *ledger) leave(callers *lockstep.Group, rank int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	callers.Add(1)
	counts := l.jobs[callers]
	counts[rank]--
	if counts[rank] == 0 {
		delete(counts, rank)
	}
	if len(counts) == 0 {
		delete(l.jobs, callers)
	}
}

// isDue reports whether all the callers are waiting, and none for an engine older than this one.
func (l *ledger) isDue(callers *lockstep.Group, rank int64) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for other := range l.jobs[callers] {
		if callers != nil && other < rank {
			return false
		}
	}
	return callers.AllWaiting()
}
