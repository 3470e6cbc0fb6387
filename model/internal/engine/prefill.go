package engine

import (
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/state"
	"github.com/forage/forage/model/internal/transformer"
)

// A piece is a few consecutive tokens of one sequence. A layer writes every piece's state
// before any reads, so one prefill can hold any number of pieces of the same sequence.
type piece struct {
	table  []int32
	slot   int32
	start  int
	tokens []int32
}

func (s Sizes) cut(f state.Fill) (pieces []piece) {
	start := f.Start
	for tokens := range slices.Chunk(f.Tokens, s.Piece) {
		pieces = append(pieces, piece{f.Table, f.Slot, start, tokens})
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
	r.fork(work.EarlyCopies, work.EarlySlotCopies)
	for under, w := range r.weights {
		for batch := range device.Chunks(r.pieces, pieces[under]) {
			r.prefill(w, w.EveryLayer(), batch)
		}
	}
	r.fork(work.LateCopies, work.LateSlotCopies)
	return prefilled
}

// prefill caches the pieces' state in some layers. It computes no logits.
func (r *runner) prefill(w *transformer.Weights, layers []int, pieces []piece) {
	d, rows := r.programs.Device, r.pieces.Fit(len(pieces))
	pieces = append(slices.Clip(pieces), make([]piece, rows-len(pieces))...)
	tokens, positions := make([]int32, rows*r.Piece), make([]int32, rows*r.Piece)
	starts, counts, slots := make([]int32, rows), make([]int32, rows), make([]int32, rows)
	for i, p := range pieces {
		starts[i], counts[i], slots[i] = int32(p.start), int32(len(p.tokens)), p.slot
		for j, token := range p.tokens {
			tokens[i*r.Piece+j], positions[i*r.Piece+j] = token, int32(p.start+j)
		}
	}
	x, rotations := w.Embed(r.programs, device.Upload(d, tokens).Once(), device.Upload(d, positions).Once())
	defer device.Free(x)
	at := placement{
		rotations: rotations, starts: device.Upload(d, starts), counts: device.Upload(d, counts), slots: device.Upload(d, slots),
		tables: r.uploadTables(rows, func(i int) []int32 { return pieces[i].table }),
	}
	defer at.free()
	r.throughLayers("prefill", w, layers, x, at)
}
