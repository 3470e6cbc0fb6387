// Package forest lays token trees out depth first, and describes them to attention in either of its two forms.
package forest

// A Forest says how some tokens follow one another.
type Forest struct {
	Positions []int32
	Parents   []int32 // −1 for a root
	Ends      []int32 // one past the last token of each token's subtree

	leaves []int32 // which do not include padding
}

// Len counts the tokens, with any padding.
func (f *Forest) Len() int { return len(f.Parents) }

// Grow adds a chain of tokens under a parent, which is −1, the last token, or an ancestor of that.
func (f *Forest) Grow(parent int32, count int) {
	if count == 0 {
		return
	}
	if last := len(f.leaves) - 1; last >= 0 && f.leaves[last] == parent {
		f.leaves = f.leaves[:last]
	}
	end := int32(f.Len() + count)
	for ancestor := parent; ancestor >= 0; ancestor = f.Parents[ancestor] {
		f.Ends[ancestor] = end
	}
	for range count {
		parent = f.add(parent, end)
	}
	f.leaves = append(f.leaves, parent)
}

func (f *Forest) add(parent, end int32) (token int32) {
	position := int32(0)
	if parent >= 0 {
		position = f.Positions[parent] + 1
	}
	f.Positions = append(f.Positions, position)
	f.Parents = append(f.Parents, parent)
	f.Ends = append(f.Ends, end)
	return int32(f.Len() - 1)
}

// PadTo adds tokens that see only themselves.
func (f *Forest) PadTo(size int) {
	for f.Len() < size {
		f.add(-1, int32(f.Len()+1))
	}
}

// Visibility lists, for each block of tokens, the path to its first token and then the
// block itself, as kernels.TreeAttention takes them. Each list is padded to this many keys.
func (f *Forest) Visibility(block, keys int) (visible, ends []int32) {
	visible = make([]int32, f.Len()/block*keys)
	ends = make([]int32, len(visible))
	for start := 0; start < f.Len(); start += block {
		at := start / block * keys
		for row := f.Parents[start]; row >= 0; row = f.Parents[row] {
			visible[at+int(f.Positions[row])], ends[at+int(f.Positions[row])] = row, f.Ends[row]
		}
		at += int(f.Positions[start])
		for i := range block {
			visible[at+i], ends[at+i] = int32(start+i), f.Ends[start+i]
		}
	}
	return visible, ends
}

// A Grid is the room for a forest's paths, one a row.
type Grid struct{ Rows, Length int }

// Fits reports whether a grid holds every path.
func (f *Forest) Fits(g Grid) bool {
	for _, leaf := range f.leaves {
		if int(f.Positions[leaf]) >= g.Length {
			return false
		}
	}
	return len(f.leaves) <= g.Rows
}

// Paths fills a grid that fits, as ops.Paths takes it. A spare row holds the first token, since cuDNN is given no length of 0.
func (f *Forest) Paths(g Grid) (tokens, lengths, places []int32) {
	tokens, lengths, places = make([]int32, g.Rows*g.Length), make([]int32, g.Rows), make([]int32, f.Len())
	for i := range places {
		places[i] = -1
	}
	for row := range lengths {
		lengths[row] = 1
	}
	for row, leaf := range f.leaves {
		lengths[row] = f.Positions[leaf] + 1
		for token := leaf; token >= 0; token = f.Parents[token] {
			place := int32(row*g.Length) + f.Positions[token]
			tokens[place] = token
			places[token] = place
		}
	}
	return tokens, lengths, places
}

// tile is the side of the squares of queries and keys that a GPU computes whole, or not at all.
const tile = 128

func tiles(tokens int) int64 { return int64((tokens + tile - 1) / tile) }

// BlockPairs counts the pairs of a query and a key that attention computes under Visibility.
func (f *Forest) BlockPairs(block int) (pairs int64) {
	for start := 0; start < f.Len(); start += block {
		pairs += tiles(block) * tiles(int(f.Positions[start])+block) * tile * tile
	}
	return pairs
}

// PathPairs counts those that it computes under Paths.
func (f *Forest) PathPairs(g Grid) int64 {
	squares := int64(g.Rows - len(f.leaves))
	for _, leaf := range f.leaves {
		side := tiles(int(f.Positions[leaf]) + 1)
		squares += side * (side + 1) / 2
	}
	return squares * tile * tile
}
