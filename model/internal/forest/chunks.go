package forest

import "slices"

// ChunksOf counts the chunks that a path adds, when it shares some tokens with the paths before it.
func ChunksOf(length, shared, size int) int {
	if length == shared {
		return 0
	}
	return (length+size-1)/size - shared/size
}

// Chunks is a forest as ops.Chunks takes it. Chunks start at multiples of their size along a path, so a path that parts from
// another repeats the tokens that they share in that one chunk.
type Chunks struct {
	Tokens, Parents, Places []int32
	Count                   int
}

// CountChunks returns the Count of Chunks.
func (f *Forest) CountChunks(size int) (count int) {
	for i, leaf := range f.leaves {
		shared := 0
		if i > 0 {
			shared = int(f.Positions[f.leaves[i-1]+1]) // in depth-first order, a path's own tokens follow the leaf before it
		}
		count += ChunksOf(int(f.Positions[leaf])+1, shared, size)
	}
	return count
}

// Chunks pads them to a number that holds them all.
func (f *Forest) Chunks(size, room int) Chunks {
	none := func(count int) []int32 { return slices.Repeat([]int32{-1}, count) }
	c := Chunks{Tokens: none(room * size), Parents: none(room), Places: none(f.Len())}
	first := int32(0)
	for _, leaf := range f.leaves {
		c.open(f, first, size)
		for token := first; token <= leaf; token++ {
			offset := int(f.Positions[token]) % size
			if offset == 0 && token > first {
				c.open(f, token, size)
			}
			c.Places[token] = int32((c.Count-1)*size + offset)
			c.Tokens[c.Places[token]] = token
		}
		first = leaf + 1
	}
	return c
}

// open starts the chunk that will hold a token, with those before it.
func (c *Chunks) open(f *Forest, token int32, size int) {
	ancestor := f.Parents[token]
	for offset := int(f.Positions[token])%size - 1; offset >= 0; offset-- {
		c.Tokens[c.Count*size+offset] = ancestor
		ancestor = f.Parents[ancestor]
	}
	if ancestor >= 0 {
		c.Parents[c.Count] = c.Places[ancestor] / int32(size)
	}
	c.Count++
}
