package learner

import (
	"iter"
	"slices"

	"github.com/forage/forage/model/internal/forest"
	"github.com/forage/forage/model/internal/state"
	"github.com/forage/forage/model/lm"
)

// A pack is a micro-batch: a forest of token trees laid out depth first, so that a prefix
// which sequences share appears once.
type pack struct {
	forest.Forest
	tokens  []int32
	targets []target

	isLaidOut bool
	grid      *forest.Grid // nil if attention goes by blocks
}

type target struct {
	lm.Target
	row, token      int32 // the pack's token that predicts, and the id predicted
	sequence, index int   // where in the batch it came from
}

// A path is the part of a sequence that has to be computed.
type path struct {
	sequence int
	tokens   []int32
	shared   int // with the path before it
}

// pathsOf sorts a batch's paths, which puts them in the depth-first order of their tree.
func pathsOf(batch []lm.Sequence, share bool) (paths []path) {
	for i, sequence := range batch {
		needed := 0
		for _, t := range sequence.Targets {
			needed = max(needed, t.Position)
		}
		if needed > 0 {
			paths = append(paths, path{sequence: i, tokens: sequence.Tokens[:needed]})
		}
	}
	slices.SortStableFunc(paths, func(a, b path) int { return slices.Compare(a.tokens, b.tokens) })
	for i := 1; share && i < len(paths); i++ {
		paths[i].shared = state.SharedPrefix(paths[i-1].tokens, paths[i].tokens)
	}
	return paths
}

// balance cuts paths into runs of about as many tokens each. A run may be empty.
func balance(paths []path, count int) [][]path {
	total := 0
	for _, p := range paths {
		total += len(p.tokens) - p.shared
	}
	runs := make([][]path, count)
	before := 0
	for _, p := range paths {
		own := len(p.tokens) - p.shared
		run := min((2*before+own)*count/(2*total), count-1) // where its middle falls
		runs[run] = append(runs[run], p)
		before += own
	}
	return runs
}

// rounds yields the devices' first packs, then their second, and so on. One that has no more gets nil.
func rounds(packs [][]*pack) iter.Seq[[]*pack] {
	return func(yield func([]*pack) bool) {
		for i := range len(slices.MaxFunc(packs, func(a, b []*pack) int { return len(a) - len(b) })) {
			round := make([]*pack, len(packs))
			for rank, own := range packs {
				if i < len(own) {
					round[rank] = own[i]
				}
			}
			if !yield(round) {
				return
			}
		}
	}
}

func newPack(batch []lm.Sequence, paths []path) *pack {
	p := &pack{}
	var rows []int32 // of the current path's tokens
	for _, path := range paths {
		rows = rows[:path.shared]
		parent := int32(-1)
		if len(rows) > 0 {
			parent = rows[len(rows)-1]
		}
		p.Grow(parent, len(path.tokens)-path.shared)
		for _, token := range path.tokens[path.shared:] {
			rows = append(rows, int32(len(p.tokens)))
			p.tokens = append(p.tokens, token)
		}
		sequence := batch[path.sequence]
		for i, t := range sequence.Targets {
			p.targets = append(p.targets, target{t, rows[t.Position-1], sequence.Tokens[t.Position], path.sequence, i})
		}
	}
	return p
}

func (p *pack) padTo(size int) {
	p.PadTo(size)
	p.tokens = append(p.tokens, make([]int32, size-len(p.tokens))...)
}
