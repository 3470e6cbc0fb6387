package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// Pages says where a batch's tokens lie in a paged cache. The batch has rows of equal room, each of which holds
// consecutive tokens of one sequence, and then padding.
type Pages struct {
	Tables *Node // [rows, pages of the longest sequence]: each row's pages in order, then any valid page
	Starts *Node // [rows]: the position of each row's first token
	Counts *Node // [rows]: how many of its tokens are not padding
}

// Positions returns [rows, room]: each token's position in its sequence, or 0 for padding.
func (p Pages) Positions(room int) *Node {
	return Where(p.isToken(room), Add(InsertAxes(p.Starts, -1), p.offsets(room)), Const(p.Starts.Graph(), int32(0)))
}

func (p Pages) offsets(room int) *Node {
	return Iota(p.Starts.Graph(), shapes.Make(dtypes.Int32, p.Starts.Shape().Dim(0), room), 1)
}

func (p Pages) isToken(room int) *Node { return LessThan(p.offsets(room), InsertAxes(p.Counts, -1)) }

// A Cache holds one layer's keys and values, each [pages, page, KV heads, dim].
type Cache struct{ Keys, Values *Node }

// PagedAttention writes the tokens' keys and values to a cache, and is causal attention over it. Every row is written
// before any attends, so a row may continue an earlier one of the same batch.
//
// q is [rows × room, heads, dim], and k and v are the same with KV heads. The result is shaped like q, and is finite
// but meaningless for padding. It has no gradient.
func PagedAttention(q, k, v *Node, cache Cache, at Pages) (*Node, Cache) {
	switch kernels := device.KernelsOf(q.Graph()); {
	case kernels.IsTuned():
		return tunedPagedAttention(Widen(q), Widen(k), Widen(v), cache, at)
	case kernels.CuDNN:
		cache = cache.write(k, v, at)
		return fused{device.CuDNN{}}.paged(q, k, v, cache, at), cache
	}
	cache = cache.write(k, v, at)
	span := GPUSpan
	if device.IsCPU(q.Graph()) {
		span = cpuSpan
	}
	return inSpans(span, q, cache, at.Tables, at.Positions(roomOf(q, at))), cache
}

func roomOf(x *Node, at Pages) int { return x.Shape().Dim(0) / at.Tables.Shape().Dim(0) }

func (c Cache) pageSize() int { return c.Keys.Shape().Dim(1) }

func (c Cache) write(k, v *Node, at Pages) Cache {
	g, room := k.Graph(), roomOf(k, at)
	positions, size := at.Positions(room), Const(g, int32(c.pageSize()))
	rows := Iota(g, positions.Shape(), 0)
	pages := Gather(at.Tables, Stack([]*Node{rows, Div(positions, size)}, 2))
	nowhere := Const(g, int32(c.Keys.Shape().Dim(0)))
	places := Reshape(Stack([]*Node{Where(at.isToken(room), pages, nowhere), Mod(positions, size)}, 2), -1, 2)
	return Cache{device.Overwrite(c.Keys, places, k), device.Overwrite(c.Values, places, v)}
}

// inSpans is portable attention over pages, which reads at least span keys at a time. positions is [rows, room].
func inSpans(span int, q *Node, cache Cache, tables, positions *Node) *Node {
	pagesASpan := max(span/cache.pageSize(), 1)
	if over := tables.Shape().Dim(1) % pagesASpan; over > 0 {
		tables = GrowRight(tables, 1, pagesASpan-over, 0)
	}
	span = pagesASpan * cache.pageSize()
	queries := GPUQueries
	if device.IsCPU(q.Graph()) {
		queries = cpuScores / (q.Shape().Dim(1) * span)
	}
	return overPages(newSpans(span, cache.Keys), queries, q, cache, tables, positions)
}

// overPages takes about this many queries at a time. The attender must read whole pages.
func overPages(a attender, queries int, q *Node, cache Cache, tables, positions *Node) *Node {
	rows, room := positions.Shape().Dim(0), positions.Shape().Dim(1)
	inRows := Reshape(q, rows, room, q.Shape().Dim(1), -1)
	out := inGroups(rows, queries/room, []*Node{ZerosLike(inRows)}, func(first *Node, size int, state []*Node) []*Node {
		seen := cache.view(window(tables, 0, first, size), window(positions, 0, first, size))
		out, _ := a.forward(window(inRows, 0, first, size), seen)
		return []*Node{place(state[0], 0, first, out)}
	})
	return ReshapeWithShape(out[0], q.Shape())
}

// view returns what queries at these positions see of the pages in their rows' tables.
func (c Cache) view(tables, positions *Node) view {
	g, rows, page := tables.Graph(), tables.Shape().Dim(0), c.pageSize()
	read := func(start *Node, count int) (k, v, mask *Node) {
		pages := window(tables, 1, Div(start, Const(g, int32(page))), count/page)
		from := func(x *Node) *Node { return Reshape(Rows(x, pages), rows, count, x.Shape().Dim(2), -1) }
		key := Add(Iota(g, shapes.Make(dtypes.Int32, 1, 1, count), 2), start)
		return from(c.Keys), from(c.Values), maskOf(Sub(Widen(InsertAxes(positions, -1)), Widen(key)))
	}
	return view{keys: tables.Shape().Dim(1) * page, lengths: AddScalar(ReduceMax(positions, 1), 1), read: read}
}

// paged reads a cache that has been written. cuDNN's causal mask cannot start a query at an offset. So a row of several
// tokens attends twice, with no bias: to the pages before its start, and causally to itself. The two are then merged.
func (f fused) paged(q, k, v *Node, cache Cache, at Pages) *Node {
	room := roomOf(q, at)
	inRows := func(x *Node) *Node { return Reshape(x, -1, room, x.Shape().Dim(1), x.Shape().Dim(2)) }
	if room == 1 {
		return ReshapeWithShape(f.InferPaged(inRows(q), cache.Keys, cache.Values, at.Tables, AddScalar(at.Starts, 1)), q.Shape())
	}
	// cuDNN is given no length of 0.
	past, pastMass := f.ForwardPaged(inRows(q), cache.Keys, cache.Values, at.Tables, MaxScalar(at.Starts, 1))
	own, ownMass := f.ForwardCausal(inRows(q), inRows(k), inRows(v), MaxScalar(at.Counts, 1))
	pastShare := Sigmoid(Sub(pastMass, ownMass))
	pastShare = InsertAxes(Transpose(Where(IsPositive(at.Starts), pastShare, ZerosLike(pastShare)), 1, 2), -1)
	merged := Add(Widen(own), Mul(pastShare, Sub(Widen(past), Widen(own))))
	return ReshapeWithShape(ConvertDType(merged, q.DType()), q.Shape())
}

func tunedPagedAttention(q, k, v *Node, cache Cache, at Pages) (*Node, Cache) {
	checkHeads(q, k, v)
	rows, pages := at.Tables.Shape().Dim(0), cache.Keys.Shape()
	fits := q.Shape().Dim(0)%rows == 0 && at.Starts.Shape().Size() == rows && at.Counts.Shape().Size() == rows
	if !fits || !cache.Values.Shape().Equal(pages) || pages.Dim(2) != k.Shape().Dim(1) || pages.Dim(3) != k.Shape().Dim(2) {
		panic(misfit("paged attention", k, cache.Keys, cache.Values, at.Tables, at.Starts, at.Counts))
	}
	results := device.Tuned{
		Name: "paged_attention", Inputs: []*Node{q, k, v, cache.Keys, cache.Values, at.Tables, at.Starts, at.Counts},
		Results: []shapes.Shape{q.Shape(), pages, pages}, InPlace: map[int]int{1: 3, 2: 4},
	}.Build()
	return results[0], Cache{results[1], results[2]}
}

// CopyPages sets pages[to[i]] to pages[from[i]], in place. All are read before any is written, and a destination
// past the last page is padding.
func CopyPages(pages, from, to *Node) *Node {
	if isTuned(pages) { // XLA would widen a whole cache of bfloat16 to write to it
		moved := shapes.Make(pages.DType(), from.Shape().Dim(0), pages.Shape().Size()/pages.Shape().Dim(0))
		return device.Tuned{
			Name: "copy_pages", Inputs: []*Node{pages, from, to}, Results: []shapes.Shape{pages.Shape(), moved}, InPlace: map[int]int{0: 0},
		}.Build()[0]
	}
	// Fused with the write, the read would need a copy of the whole cache.
	return device.Overwrite(pages, InsertAxes(to, -1), OptimizationBarrier(Rows(pages, from)))
}
