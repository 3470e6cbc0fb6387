package gather

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// doubler takes a second over a batch, and fails one that holds a negative number.
func doubler(sizes *[]int) *Queue[int, int] {
	return &Queue[int, int]{Most: 4, Linger: time.Minute, Work: func(items []int) (results []int, err error) {
		*sizes = append(*sizes, len(items))
		time.Sleep(time.Second)
		for _, item := range items {
			if item < 0 {
				return nil, errors.ErrUnsupported
			}
			results = append(results, 2*item)
		}
		return results, nil
	}}
}

func TestCallersShareBatchesAndOnlyThenWaitForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		var callers sync.WaitGroup
		q, start := doubler(&sizes), time.Now()
		ask := func(item int) {
			if got, err := q.Do(t.Context(), item); got != 2*item || err != nil {
				t.Errorf("%d gave %d and %v", item, got, err)
			}
		}
		ask(1)
		ask(2)
		for item := range 10 {
			synctest.Wait()
			callers.Go(func() { ask(item) })
		}
		time.Sleep(30 * time.Second)
		ask(3)
		callers.Wait()
		if took := time.Since(start); !slices.Equal(sizes, []int{1, 1, 1, 4, 4, 2}) || took != time.Minute+6*time.Second {
			t.Errorf("the batches were %v, and took %v", sizes, took)
		}
		time.Sleep(time.Hour)
	})
}

func TestACallerThatLeavesEndsNoOthersWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		var callers sync.WaitGroup
		q := doubler(&sizes)
		impatient, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		for i, c := range []struct {
			ctx  context.Context
			want error
		}{{impatient, context.DeadlineExceeded}, {impatient, context.DeadlineExceeded}, {t.Context(), errors.ErrUnsupported}} {
			callers.Go(func() {
				if _, err := q.Do(c.ctx, 1-i); !errors.Is(err, c.want) {
					t.Errorf("caller %d got %v", i, err)
				}
			})
			synctest.Wait()
		}
		callers.Wait()
		if !slices.Equal(sizes, []int{1, 1}) {
			t.Errorf("the batches were %v", sizes)
		}
	})
}
