package learner

import (
	"slices"
	"sort"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/lm"
)

// lookAhead is how many paths after a run may fill the room that it leaves.
const lookAhead = 256

// split packs some of a batch's paths by best fit.
func split(batch []lm.Sequence, paths []path, sizes device.Buckets) (packs []*pack) {
	for len(paths) > 0 {
		paths[0].shared = 0
		var taken []path
		taken, paths = part(paths, bestFit(paths, sizes))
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
func bestFit(paths []path, sizes device.Buckets) (best choice) {
	used, bestWorth := 0, -1.0
	for run := 1; run <= len(paths); run++ {
		used += len(paths[run-1].tokens) - paths[run-1].shared
		if used > sizes.Top() {
			break
		}
		if run == len(paths) && 4*used >= 3*sizes.Fit(used) {
			return choice{run: run}
		}
		fillers := fillersAfter(paths, run)
		for _, size := range sizes[slices.Index(sizes, sizes.Fit(used)):] {
			chosen, filled := fill(fillers, size-used)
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
	index int
	cost  int // the tokens that it adds to the run's
	own   int // those of them that no other path has, and that are then done
}

// fillersAfter lists them by rising cost.
func fillersAfter(paths []path, run int) (fillers []filler) {
	shared := sharedAt(paths, run) // with the run
	for i := run; i < min(len(paths), run+lookAhead); i++ {
		shared = min(shared, paths[i].shared)
		length := len(paths[i].tokens)
		fillers = append(fillers, filler{index: i, cost: length - shared, own: length - max(paths[i].shared, sharedAt(paths, i+1))})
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
