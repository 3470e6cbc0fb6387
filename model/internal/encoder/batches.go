package encoder

import (
	"slices"
	"sort"

	"github.com/forage/forage/internal/device"
)

// A batch is some texts, by their places among all, in one of a few shapes.
type batch struct {
	texts []int
	Shape
}

// A Shape is that of a batch's programs.
type Shape struct {
	Tokens, Texts int
	Room          int // for each text; 0 if they lie end to end
}

// Shapes says how texts are batched.
type Shapes struct {
	MaxTokens int  // of a text
	IsGPU     bool // which wants larger batches
	IsPacked  bool // the kernels take texts end to end
}

const (
	gpuBatch   = 16384
	cpuBatch   = 2048 // its activations stay in the processor's last cache
	leastTexts = 8    // tokens of a pack for each text that it has a place for
)

// rooms grow by halves and thirds, so that a text is padded by a fifth on average.
func (s Shapes) rooms() (rooms device.Buckets) {
	if !s.IsGPU {
		rooms = device.Buckets{16, 32}
	}
	for room := 64; len(rooms) == 0 || rooms.Top() < s.MaxTokens; room *= 2 {
		rooms = append(rooms, room)
		if room >= 128 && room < s.MaxTokens {
			rooms = append(rooms, room*3/2)
		}
	}
	return rooms
}

func (s Shapes) rowsOf(room int) device.Buckets {
	if s.IsGPU {
		return device.NewBuckets(max(gpuBatch/room, 1), 16, 2, 1)
	}
	return device.NewBuckets(max(cpuBatch/room, 1), 8, 3, 1)
}

// Grids lists every shape of texts that are not packed.
func (s Shapes) Grids() (grids []Shape) {
	for _, room := range s.rooms() {
		for _, rows := range s.rowsOf(room) {
			grids = append(grids, Shape{rows * room, rows, room})
		}
	}
	return grids
}

// Padded returns the tokens that are computed for a text of some length, in a full batch.
func (s Shapes) Padded(length int) int {
	length = min(length, s.MaxTokens)
	if s.IsPacked {
		return length
	}
	return s.rooms().Fit(length)
}

// MostTokens is the size of the largest batch.
func (s Shapes) MostTokens() int {
	switch {
	case s.IsPacked:
		return packSize(max(s.MaxTokens, cpuBatch))
	case s.IsGPU:
		return max(s.rooms().Top(), gpuBatch)
	}
	return max(s.rooms().Top(), cpuBatch)
}

// batches takes texts of these lengths, none of which is over the limit.
func (s Shapes) batches(lengths []int) []batch {
	order := make([]int, len(lengths))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return lengths[a] - lengths[b] })
	if s.IsPacked {
		return packs(order, lengths)
	}
	var batches []batch
	for _, room := range s.rooms() {
		fitting := sort.Search(len(order), func(i int) bool { return lengths[order[i]] > room })
		rows := s.rowsOf(room)
		for texts := range device.Chunks(rows, order[:fitting]) {
			batches = append(batches, batch{texts, Shape{rows.Fit(len(texts)) * room, rows.Fit(len(texts)), room}})
		}
		order = order[fitting:]
	}
	return batches
}

func packSize(tokens int) int {
	size := 2 * leastTexts
	for size < tokens {
		size *= 2
	}
	return size
}

// packs fills each with the longest texts that still fit, which leaves hardly any padding. The order is from the shortest.
func packs(order, lengths []int) (batches []batch) {
	for len(order) > 0 {
		size := packSize(max(lengths[order[len(order)-1]], cpuBatch))
		var texts []int
		used := 0
		for len(texts) < size/leastTexts {
			fitting := sort.Search(len(order), func(i int) bool { return used+lengths[order[i]] > size })
			if fitting == 0 {
				break
			}
			texts = append(texts, order[fitting-1])
			used += lengths[order[fitting-1]]
			order = slices.Delete(order, fitting-1, fitting)
		}
		size = packSize(max(used, leastTexts*len(texts)))
		batches = append(batches, batch{texts, Shape{Tokens: size, Texts: size / leastTexts}})
	}
	return batches
}
