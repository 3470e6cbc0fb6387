package engine

import (
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/state"
	"github.com/forage/forage/model/internal/transformer"
)

// A piece is a few consecutive tokens of one sequence. A layer writes every piece's state
// before any reads, so one prefill can hold any number of pieces of the same sequence.
type piece struct {
	table  []int32
	start  int
	tokens []int32
}

func (s Sizes) cut(f state.Fill) (pieces []piece) {
	start := f.Start
	for tokens := range slices.Chunk(f.Tokens, s.Piece) {
		pieces = append(pieces, piece{f.Table, start, tokens})
		start += len(tokens)
	}
	return pieces
}

// prepare does a round's copies and fills, and returns how many tokens it prefilled.
func (r *runner) prepare(work state.Work) (prefilled int) {
	r.allocate()
	var pieces [len(r.weights)][]piece
	for _, f := range work.Fills {
		pieces[f.Under] = append(pieces[f.Under], r.cut(f)...)
		prefilled += len(f.Tokens)
	}
	for copies := range slices.Chunk(work.EarlyCopies, r.Copies) {
		r.copyPages(copies)
	}
	for under, w := range r.weights {
		for batch := range device.Chunks(r.pieces, pieces[under]) {
			r.prefill(w, w.EveryLayer(), batch)
		}
	}
	for copies := range slices.Chunk(work.LateCopies, r.Copies) {
		r.copyPages(copies)
	}
	return prefilled
}

func (r *runner) copyPages(copies []state.Copy) {
	nowhere := int32(r.Pages)
	sources, destinations := make([]int32, r.Copies), slices.Repeat([]int32{nowhere}, r.Copies)
	for i, c := range copies {
		sources[i], destinations[i] = c.From, c.To
	}
	from, to := device.Upload(r.programs.Device, sources), device.Upload(r.programs.Device, destinations)
	defer device.Free(from, to)
	for _, arrays := range r.state {
		if len(arrays) == 0 {
			continue
		}
		call := r.programs.Call("fork")
		arrays, from, to := call.UpdateAll(arrays), call.Read(from), call.Read(to)
		call.Do(func() {
			for _, pages := range arrays {
				pages.Set(ops.CopyPages(pages.Node, from.Node, to.Node))
			}
		})
	}
}

// prefill caches the pieces' state in some layers. It computes no logits.
func (r *runner) prefill(w *transformer.Weights, layers []int, pieces []piece) {
	d, rows := r.programs.Device, r.pieces.Fit(len(pieces))
	pieces = append(slices.Clip(pieces), make([]piece, rows-len(pieces))...)
	tokens, positions := make([]int32, rows*r.Piece), make([]int32, rows*r.Piece)
	starts, counts := make([]int32, rows), make([]int32, rows)
	for i, p := range pieces {
		starts[i], counts[i] = int32(p.start), int32(len(p.tokens))
		for j, token := range p.tokens {
			tokens[i*r.Piece+j], positions[i*r.Piece+j] = token, int32(p.start+j)
		}
	}
	x, rotations := w.Embed(r.programs, device.Upload(d, tokens).Once(), device.Upload(d, positions).Once())
	defer device.Free(x)
	at := placement{
		rotations: rotations, starts: device.Upload(d, starts), counts: device.Upload(d, counts),
		tables: r.uploadTables(rows, func(i int) []int32 { return pieces[i].table }),
	}
	defer at.free()
	r.throughLayers("prefill", w, layers, x, at)
}
