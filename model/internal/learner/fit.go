package learner

import (
	"slices"
	"sort"

	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/forest"
	"github.com/forage/forage/model/lm"
)

// lookAhead is how many paths after a run may fill the room that it leaves.
const lookAhead = 256

// split packs some of a batch's paths by best fit.
func split(batch []lm.Sequence, paths []path, s Sizes) (packs []*pack) {
	for len(paths) > 0 {
		paths[0].shared = 0
		var taken []path
		taken, paths = part(paths, bestFit(paths, s))
		packs = append(packs, newPack(batch, taken))
	}
	return packs
}

// A choice is the paths of one pack: a run of the first few, which keeps their tree together, and some later ones as fillers.
type choice struct {
	run     int
	fillers []int
}

func (c choice) has(i int) bool { return i < c.run || slices.Contains(c.fillers, i) }

// part returns the paths that are chosen and the rest, each with what it shares with the one before it on its own side.
// The rest take the place of the paths.
func part(paths []path, c choice) (chosen, rest []path) {
	rest = paths[:0]
	var sinceChosen, sinceRest int // the least that is shared since the last path of each side
	for i, p := range paths {
		sinceChosen, sinceRest = min(sinceChosen, p.shared), min(sinceRest, p.shared)
		if c.has(i) {
			p.shared = sinceChosen
			sinceChosen = len(p.tokens)
			chosen = append(chosen, p)
		} else {
			p.shared = sinceRest
			sinceRest = len(p.tokens)
			rest = append(rest, p)
		}
	}
	return chosen, rest
}

// bestFit chooses the next pack. It does the most of the work that is left for each token that it computes, and so wastes
// the least on padding and on prefixes that a later pack must compute again.
func bestFit(paths []path, s Sizes) (best choice) {
	sizes := s.packBuckets()
	used, chunks, bestWorth := 0, 0, -1.0
	for run := 1; run <= len(paths); run++ {
		last := paths[run-1]
		used += len(last.tokens) - last.shared
		chunks += forest.ChunksOf(len(last.tokens), last.shared, arch.ChunkSize)
		room := s.roomFor(used, chunks)
		if room > sizes.Top() {
			break
		}
		if run == len(paths) && 4*room >= 3*sizes.Fit(room) {
			return choice{run: run}
		}
		fillers := fillersAfter(paths, run)
		for _, size := range sizes[slices.Index(sizes, sizes.Fit(room)):] {
			chosen, filled := fill(fillers, size-used)
			if s.roomFor(0, chunks+chunksOf(fillers, chosen)) > size {
				chosen, filled = nil, 0
			}
			done := used - sharedAt(paths, run) + filled
			// A call has its own cost, which keeps small packs from winning on a perfect fit.
			if worth := float64(done) / float64(size+sizes[0]/2); worth >= bestWorth {
				best, bestWorth = choice{run, chosen}, worth
			}
		}
	}
	return best
}

// A filler is a later path that may join a run.
type filler struct {
	index  int
	cost   int // the tokens that it adds to the run's
	own    int // those of them that no other path has, and that are then done
	chunks int // that it adds, at most
}

func chunksOf(fillers []filler, chosen []int) (chunks int) {
	for _, f := range fillers {
		if slices.Contains(chosen, f.index) {
			chunks += f.chunks
		}
	}
	return chunks
}

// fillersAfter lists them by rising cost.
func fillersAfter(paths []path, run int) (fillers []filler) {
	shared := sharedAt(paths, run) // with the run
	for i := run; i < min(len(paths), run+lookAhead); i++ {
		shared = min(shared, paths[i].shared)
		length := len(paths[i].tokens)
		fillers = append(fillers, filler{
			index: i, cost: length - shared, own: length - max(paths[i].shared, sharedAt(paths, i+1)),
			chunks: forest.ChunksOf(length, shared, arch.ChunkSize),
		})
	}
	slices.SortStableFunc(fillers, func(a, b filler) int { return a.cost - b.cost })
	return fillers
}

// fill chooses the one or two fillers that do the most work in some room. More would only break up more trees.
func fill(fillers []filler, room int) (chosen []int, filled int) {
	bestUpTo := make([]filler, 1, len(fillers)+1) // among the first none, one, two and so on
	for i, costlier := range fillers {
		if costlier.cost > room {
			break
		}
		fitting := sort.Search(i, func(j int) bool { return fillers[j].cost > room-costlier.cost })
		if partner := bestUpTo[fitting]; costlier.own+partner.own > filled {
			chosen, filled = []int{costlier.index}, costlier.own+partner.own
			if partner.own > 0 {
				chosen = append(chosen, partner.index)
			}
		}
		bestUpTo = append(bestUpTo, bestUpTo[i])
		if costlier.own > bestUpTo[i].own {
			bestUpTo[i+1] = costlier
		}
	}
	return chosen, filled
}

// sharedAt is 0 past the last path.
func sharedAt(paths []path, i int) int {
	if i == len(paths) {
		return 0
	}
	return paths[i].shared
}
