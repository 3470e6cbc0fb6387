package learner

import (
	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/forest"
)

// Sizes are those of the learner's largest programs.
type Sizes struct {
	Tokens int // in a micro-batch
	Block  int // tokens that share a list of keys
	Keys   int // in such a list
	Chunk  int // targets whose logits exist at once

	longestRow   int // of a grid; 0 if attention takes no grids
	tokensAChunk int // of a pack, for each chunk that it has room for; 0 if no layer takes chunks
}

// Sizes returns what follows from the options on a GPU or a CPU.
func (o Options) Sizes(isGPU bool) Sizes {
	s, largestBlock := Sizes{Block: 32, Chunk: 256}, 256
	if isGPU {
		s, largestBlock = Sizes{Block: 64, Chunk: 1024}, 512
	}
	// The lists of keys would grow with the square of a long context. A large block costs the tuned kernels nothing.
	if o.Kernels.IsTuned() {
		largestBlock = max(largestBlock, o.Context/64)
	}
	for s.Block < largestBlock && s.Block*4 <= o.Context {
		s.Block *= 2
	}
	s.Tokens = roundUp(o.MicroBatch, s.Block)
	s.Keys = min(roundUp(o.Context, s.Block)+s.Block, s.Tokens)
	s.Chunk = min(s.Chunk, s.Tokens)
	// To be deterministic, cuDNN keeps a gradient for every score of a call, which for whole rows is too much.
	if o.Kernels.CuDNN && !o.Deterministic {
		s.longestRow = roundUp(o.Context, s.Block)
	}
	// Every fork starts a chunk, so a pack has room for more than its tokens fill. Only the tuned kernels skip what is not used.
	switch {
	case o.IsRecurrent && o.Kernels.IsTuned():
		s.tokensAChunk = arch.ChunkSize / 4
	case o.IsRecurrent:
		s.tokensAChunk = arch.ChunkSize * 7 / 8
	}
	return s
}

const spareChunks = 2

// Chunks returns how many a pack of some size has room for.
func (s Sizes) Chunks(size int) int {
	if s.tokensAChunk == 0 {
		return 0
	}
	return size/s.tokensAChunk + spareChunks
}

// roomFor returns the least size of a pack that holds so many tokens in so many chunks.
func (s Sizes) roomFor(tokens, chunks int) int {
	return max(tokens, (chunks-spareChunks)*s.tokensAChunk)
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func (s Sizes) packBuckets() device.Buckets  { return device.NewBuckets(s.Tokens, 2, 4, s.Block) }
func (s Sizes) chunkBuckets() device.Buckets { return device.NewBuckets(s.Chunk, 4, 2, 32) }

// placesFor gives a grid more room than its pack, since a row must hold the longest path and most are much shorter.
// A very long pack gets less, or the grid would take far more memory than blocks do.
func placesFor(tokens int) int {
	const placesAToken, plenty = 4, 48 << 10
	return min(placesAToken*tokens, max(tokens, plenty))
}

// Grids lists the shapes in which a pack of some size can be laid out as paths. Each is two more programs, so only
// the largest size, which most packs have, also gets grids of more and shorter rows.
func (s Sizes) Grids(size int) (grids []forest.Grid) {
	if s.longestRow == 0 {
		return nil
	}
	const unit = 64
	longest := min(size, s.longestRow)
	for _, divisor := range []int{1, 2, 4} {
		if divisor == 1 || size == s.Tokens && longest/divisor >= unit {
			grids = append(grids, forest.Grid{Rows: divisor * placesFor(size) / longest, Length: roundUp(longest/divisor, unit)})
		}
	}
	return grids
}

// layOut pads a pack, and chooses a grid if its trees are shallow: if they fit one, and their paths share so little that
// fewer pairs are computed there than by blocks. A pack of a warm-up has made its choice.
func (s Sizes) layOut(p *pack) {
	if p.isLaidOut {
		return
	}
	p.isLaidOut = true
	p.padTo(s.packBuckets().Fit(s.roomFor(p.Len(), p.CountChunks(arch.ChunkSize))))
	for _, grid := range s.Grids(p.Len()) {
		if p.Fits(grid) && p.PathPairs(grid) <= p.BlockPairs(s.Block) {
			p.grid = &grid
			return
		}
	}
}
