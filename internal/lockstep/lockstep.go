// Package lockstep lets a sampler tell when every goroutine that might send it a request
// has done so. If it moves only then, its batches do not depend on timing.
package lockstep

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// A Crowd counts the goroutines under one outermost Each that are not waiting for a sampler.
// A nil Crowd is always still.
type Crowd struct{ moving atomic.Int64 }

type crowdKey struct{}

// Of returns the crowd that a context belongs to, or nil.
func Of(ctx context.Context) *Crowd {
	crowd, _ := ctx.Value(crowdKey{}).(*Crowd)
	return crowd
}

// Add records that goroutines have started to move or, if n is negative, to wait.
func (c *Crowd) Add(n int) {
	if c != nil {
		c.moving.Add(int64(n))
	}
}

// IsStill reports whether every goroutine is waiting.
func (c *Crowd) IsStill() bool { return c == nil || c.moving.Load() <= 0 }

// Each runs work for 0 to n−1, all at once, and returns the first error, which cancels the rest.
func Each(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	if n == 0 {
		return nil
	}
	crowd := Of(ctx)
	if crowd == nil {
		crowd = &Crowd{}
		crowd.Add(1)
		ctx = context.WithValue(ctx, crowdKey{}, crowd)
	}
	// The caller lends its place to the workers, and the last to finish hands it back.
	var finished atomic.Int64
	crowd.Add(n - 1)
	running, ctx := errgroup.WithContext(ctx)
	for i := range n {
		running.Go(func() error {
			err := work(ctx, i)
			if finished.Add(1) < int64(n) {
				crowd.Add(-1)
			}
			return err
		})
	}
	return running.Wait()
}
