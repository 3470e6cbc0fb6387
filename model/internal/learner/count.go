package learner

import (
	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/lm"
)

// Work is what one device computes in one pass over a batch, padding included.
type Work struct {
	Packs  map[int]int // by their tokens
	Chunks map[int]int // of targets, by their size

	// These are for one layer and one head.
	BlockPairs, PathPairs int64 // of a query and a key, in each form of attention
	Places                int64 // in the lists of keys and the grids, into which keys are gathered
}

// Count packs a batch as a learner on so many devices would, and returns the first one's work.
func Count(o Options, isGPU bool, devices int, batch []lm.Sequence) Work {
	s := o.Sizes(isGPU)
	work := Work{Packs: map[int]int{}, Chunks: map[int]int{}}
	for _, share := range balance(pathsOf(batch, !o.NoPrefixSharing), devices) {
		for _, p := range split(batch, share, s) {
			work.add(s, p)
		}
		if len(share) > 0 {
			break
		}
	}
	return work
}

func (w *Work) add(s Sizes, p *pack) {
	s.layOut(p)
	w.Packs[p.Len()]++
	chunks := s.chunkBuckets()
	for chunk := range device.Chunks(chunks, p.targets) {
		w.Chunks[chunks.Fit(len(chunk))]++
	}
	if p.grid == nil {
		w.BlockPairs += p.BlockPairs(s.Block)
		w.Places += int64(p.Len() / s.Block * min(s.Keys, p.Len()))
	} else {
		w.PathPairs += p.PathPairs(*p.grid)
		w.Places += int64(p.grid.Rows * p.grid.Length)
	}
}
