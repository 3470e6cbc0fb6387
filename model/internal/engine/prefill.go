package engine

import (
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/transformer"
)

// blocksPerCopy is the one size of the copying program.
const blocksPerCopy = 64

// A piece is a few consecutive tokens of one slot. A layer writes every piece's keys
// before any attends, so one prefill can hold any number of pieces of the same slot.
type piece struct {
	slot, start int
	tokens      []int32
}

// A blockCopy moves one piece's worth of cache between slots.
type blockCopy struct{ from, to, block int32 }

// fill runs one wave, and returns how many tokens it prefilled.
func (c *cache) fill(wave []fill) (prefilled int) {
	c.allocate()
	var copies []blockCopy
	var pieces [len(c.weights)][]piece
	for _, f := range wave {
		for start := 0; f.from != f.slot && start < f.have; start += c.piece {
			copies = append(copies, blockCopy{int32(f.from), int32(f.slot), int32(start / c.piece)})
		}
		for start := f.have; start < len(f.tokens); start += c.piece {
			pieces[f.under] = append(pieces[f.under], piece{f.slot, start, f.tokens[start:min(start+c.piece, len(f.tokens))]})
		}
		prefilled += len(f.tokens) - f.have
	}
	for batch := range slices.Chunk(copies, blocksPerCopy) {
		c.copyBlocks(batch)
	}
	for under, w := range c.weights {
		c.prefillAll(w, pieces[under])
	}
	return prefilled
}

func (c *cache) prefillAll(w *transformer.Weights, pieces []piece) {
	for len(pieces) > 0 {
		// Several small calls cost less than one that is mostly padding.
		count := min(len(pieces), c.pieces.Top())
		if rung := slices.Index(c.pieces, c.pieces.Fit(count)); rung > 0 && 3*count < 2*c.pieces[rung] {
			count = c.pieces[rung-1]
		}
		c.prefill(w, pieces[:count])
		pieces = pieces[count:]
	}
}

func (c *cache) copyBlocks(copies []blockCopy) {
	from, to := make([]int32, 2*blocksPerCopy), slices.Repeat([]int32{c.nowhere(), 0}, blocksPerCopy)
	for i, b := range copies {
		from[2*i], from[2*i+1], to[2*i], to[2*i+1] = b.from, b.block, b.to, b.block
	}
	read := []*device.Buffer{device.Upload(c.programs.Device, from, blocksPerCopy, 2), device.Upload(c.programs.Device, to, blocksPerCopy, 2)}
	defer device.Free(read...)
	for layer := range slices.Chunk(c.keysValues, 2) {
		c.programs.Run("fork", layer, read, func(in *device.Arguments) []*Node {
			layer, from, to := in.Take(2), in.Next(), in.Next()
			for i, whole := range layer {
				shape := whole.Shape()
				blocks := Reshape(whole, shape.Dim(0), shape.Dim(1)/c.piece, -1)
				// Fused with the write, the read would need a copy of the whole cache.
				moved := OptimizationBarrier(Gather(blocks, from))
				layer[i] = ReshapeWithShape(device.Overwrite(blocks, to, moved), shape)
			}
			return layer
		})
	}
}

// prefill caches the pieces' keys and values, a layer at a time. It computes no logits.
func (c *cache) prefill(w *transformer.Weights, pieces []piece) {
	d, rows := c.programs.Device, c.pieces.Fit(len(pieces))
	slots, tokens, positions := make([]int32, rows), make([]int32, rows*c.piece), make([]int32, rows*c.piece)
	writeSlots := slices.Repeat([]int32{c.nowhere()}, rows*c.piece)
	for i, p := range pieces {
		slots[i] = int32(p.slot)
		for j, token := range p.tokens {
			at := i*c.piece + j
			tokens[at], positions[at], writeSlots[at] = token, int32(p.start+j), int32(p.slot)
		}
	}
	places := []*device.Buffer{device.Upload(d, slots), device.Upload(d, positions, rows, c.piece), device.Upload(d, writeSlots, rows, c.piece)}
	defer device.Free(places...)
	x, rotations := w.Embed(c.programs, device.Upload(d, tokens).Once(), places[1])
	defer device.Free(x, rotations)

	for i := range w.Layers {
		updated := []*device.Buffer{c.keysValues[2*i], c.keysValues[2*i+1], x}
		read := slices.Concat(w.LayerBuffers(i), places, []*device.Buffer{rotations})
		c.programs.Run("prefill", updated, read, func(in *device.Arguments) []*Node {
			keysValues, x, layer := in.Take(2), in.Next(), w.BindLayer(in)
			slots, positions, writeSlots := in.Next(), in.Next(), in.Next()
			x = layer.Block(x, in.Next(), c.attention(keysValues, slots, positions, writeSlots))
			return append(keysValues, x)
		})
	}
}
