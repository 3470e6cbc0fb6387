package engine

import (
	"sync"
	"sync/atomic"

	"github.com/forage/forage/internal/lockstep"
)

// Deterministic engines that serve one crowd must not overlap, since each one's round sets
// moving the callers of the other. So the oldest engine that has a job of the crowd's goes first.
var (
	ranks atomic.Int64
	turns = ledger{jobs: map[*lockstep.Crowd]map[int64]int{}}
)

// A ledger counts each crowd's jobs by the rank of the engine that holds them.
type ledger struct {
	mutex sync.Mutex
	jobs  map[*lockstep.Crowd]map[int64]int
}

// join records that a caller has started to wait for an engine.
func (l *ledger) join(crowd *lockstep.Crowd, rank int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.jobs[crowd] == nil {
		l.jobs[crowd] = map[int64]int{}
	}
	l.jobs[crowd][rank]++
	crowd.Add(-1)
}

// leave undoes join.
func (l *ledger) leave(crowd *lockstep.Crowd, rank int64) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	crowd.Add(1)
	if l.jobs[crowd][rank]--; l.jobs[crowd][rank] == 0 {
		if delete(l.jobs[crowd], rank); len(l.jobs[crowd]) == 0 {
			delete(l.jobs, crowd)
		}
	}
}

// isDue reports whether the crowd is still, and waits for no engine older than this one.
func (l *ledger) isDue(crowd *lockstep.Crowd, rank int64) bool {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	for other := range l.jobs[crowd] {
		if crowd != nil && other < rank {
			return false
		}
	}
	return crowd.IsStill()
}
