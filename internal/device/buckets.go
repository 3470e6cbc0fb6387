package device

import (
	"iter"
	"slices"
)

// Buckets lists, in rising order, the sizes that one dimension of a program may be padded to.
// Every size is a compilation, so there are few.
type Buckets []int

// NewBuckets starts at top and divides by ratio, for at most count sizes. Each is rounded up to a multiple of unit.
func NewBuckets(top, ratio, count, unit int) Buckets {
	buckets := make(Buckets, count)
	for i := range buckets {
		buckets[count-1-i] = (top + unit - 1) / unit * unit
		top = max(top/ratio, 1)
	}
	return slices.Compact(buckets)
}

// Top returns the largest size.
func (b Buckets) Top() int { return b[len(b)-1] }

// cut returns how many of n things the next call should take. Several small calls cost less
// than one that is mostly padding.
func (b Buckets) cut(n int) int {
	n = min(n, b.Top())
	if i, _ := slices.BinarySearch(b, n); i > 0 && 3*n < 2*b[i] {
		return b[i-1]
	}
	return n
}

// Chunks cuts things into calls that fill their buckets well.
func Chunks[T any](b Buckets, things []T) iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for len(things) > 0 {
			count := b.cut(len(things))
			if !yield(things[:count]) {
				return
			}
			things = things[count:]
		}
	}
}

// Fit returns the smallest size that holds n, which must not exceed Top.
func (b Buckets) Fit(n int) int {
	i, _ := slices.BinarySearch(b, n)
	return b[i]
}
