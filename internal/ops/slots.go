package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// Package kernels offers attention over a cache of whole contexts, which Forage's own engine does not use.

// SlotAttention is kernels.CachedAttention. It takes each span of a slot for a page.
func SlotAttention(q, keys, values, slots, positions *Node, span int) *Node {
	inPages := func(x *Node) *Node { return Reshape(x, -1, span, x.Shape().Dim(2), x.Shape().Dim(3)) }
	pages := keys.Shape().Dim(1) / span
	tables := Add(InsertAxes(MulScalar(slots, pages), -1), Iota(q.Graph(), shapes.Make(dtypes.Int32, 1, pages), 1))
	return inSpans(span, q, Cache{inPages(keys), inPages(values)}, tables, positions)
}

// FusedSlotAttention is kernels.FusedCachedAttention.
func FusedSlotAttention(q, keys, values, slots, positions *Node) *Node {
	return fused{device.CuDNN{}}.overSlots(q, keys, values, slots, positions)
}

func (f fused) overSlots(q, keys, values, slots, positions *Node) *Node {
	g, count, at := q.Graph(), keys.Shape().Dim(0), InsertAxes(slots, -1)
	if positions.Shape().Dim(1) > 1 {
		return overPages(f, GPUQueries/2, q, Cache{keys, values}, at, positions)
	}
	// A slice of the cache would be a copy, so the queries go to their slots instead. An idle slot reads one key.
	bySlot := device.Overwrite(Zeros(g, shapes.Make(q.DType(), count, q.Shape().Dim(1), q.Shape().Dim(2))), at, q)
	lengths := device.Overwrite(Ones(g, shapes.Make(dtypes.Int32, count)), at, AddScalar(Reshape(positions, -1), 1))
	return Rows(Squeeze(f.Infer(InsertAxes(bySlot, 1), keys, values, lengths), 1), slots)
}
