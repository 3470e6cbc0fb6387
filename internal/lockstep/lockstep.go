// Package lockstep lets a sampler tell when every goroutine that might send it a request
// has done so. If it starts a round only then, its batches do not depend on timing.
package lockstep

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// A Group counts the goroutines under one outermost Each that are not waiting for a sampler.
// In a nil Group, all are always waiting.
type Group struct{ running atomic.Int64 }

type groupKey struct{}

// Of returns the group that a context belongs to, or nil.
func Of(ctx context.Context) *Group {
	group, _ := ctx.Value(groupKey{}).(*Group)
	return group
}

// Add records that goroutines have started to run or, if n is negative, to wait.
func (g *Group) Add(n int) {
	if g != nil {
		g.running.Add(int64(n))
	}
}

// AllWaiting reports whether every goroutine is waiting.
func (g *Group) AllWaiting() bool { return g == nil || g.running.Load() <= 0 }

// Each runs work for 0 to n−1, all at once, and returns the first error, which cancels the rest.
func Each(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	if n == 0 {
		return nil
	}
	group := Of(ctx)
	if group == nil {
		group = &Group{}
		group.Add(1)
		ctx = context.WithValue(ctx, groupKey{}, group)
	}
	// The caller lends its place to the workers, and the last to finish hands it back.
	var finished atomic.Int64
	group.Add(n - 1)
	workers, ctx := errgroup.WithContext(ctx)
	for i := range n {
		workers.Go(func() error {
			err := work(ctx, i)
			if finished.Add(1) < int64(n) {
				group.Add(-1)
			}
			return err
		})
	}
	return workers.Wait()
}
