// Package gather lets many goroutines share calls whose cost is mostly by the call, and not by the item.
package gather

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A Queue does one batch at a time. What comes meanwhile makes the next. It is safe for concurrent use.
type Queue[Item, Result any] struct {
	// Work returns a result for each item. No caller's cancellation ends it, since others are waiting.
	Work func(items []Item) ([]Result, error)
	Most int // items in a batch
	// Linger is how long a batch that is not full waits for more, if the one before it was shared. So a lone caller never waits.
	Linger time.Duration

	mu        sync.Mutex
	waiting   []*request[Item, Result]
	isWorking bool
}

type request[Item, Result any] struct {
	item   Item
	result Result
	err    error
	done   chan struct{}
}

// Do returns an item's result, or the error of its batch.
func (q *Queue[Item, Result]) Do(ctx context.Context, item Item) (none Result, _ error) {
	r := &request[Item, Result]{item: item, done: make(chan struct{})}
	q.add(r)
	select {
	case <-r.done:
		return r.result, r.err
	case <-ctx.Done():
		q.withdraw(r)
		return none, ctx.Err()
	}
}

func (q *Queue[Item, Result]) add(r *request[Item, Result]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, r)
	if !q.isWorking {
		q.isWorking = true
		go q.drain()
	}
}

func (q *Queue[Item, Result]) withdraw(r *request[Item, Result]) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.waiting, r); i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
}

func (q *Queue[Item, Result]) drain() {
	for batch := q.take(); len(batch) > 0; batch = q.take() {
		q.serve(batch)
		if len(batch) > 1 && !q.isFull() {
			time.Sleep(q.Linger)
		}
	}
}

// take ends the work if nothing is waiting.
func (q *Queue[Item, Result]) take() []*request[Item, Result] {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := slices.Clone(q.waiting[:min(len(q.waiting), q.Most)])
	q.waiting = slices.Delete(q.waiting, 0, len(batch))
	q.isWorking = len(batch) > 0
	return batch
}

func (q *Queue[Item, Result]) isFull() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) >= q.Most
}

func (q *Queue[Item, Result]) serve(batch []*request[Item, Result]) {
	items := make([]Item, len(batch))
	for i, r := range batch {
		items[i] = r.item
	}
	results, err := q.Work(items)
	for i, r := range batch {
		r.err = err
		if err == nil {
			r.result = results[i]
		}
		close(r.done)
	}
}
