package bm25

import "math"

// Points are a score in fixed point. Their sum does not depend on its order, so pruning, which
// changes that order, leaves every score and every tie as it is.
type points = int64

const pointsAScore = 1 << 40 // which leaves room for the longest query

// A formula holds BM25's saturation, tf / (tf + flat + slope × length).
type formula struct {
	flat, slope float64
	lengths     []byte  // four bytes a document
	short       []uint8 // the same up to 255, small enough to stay in the processor's cache
	// Most documents are short and hold a term only a few times, and a division is slow.
	saturations *[4][256]float64
}

func newFormula(flat, slope float64, lengths []byte) formula {
	f := formula{
		flat:        flat,
		slope:       slope,
		lengths:     lengths,
		short:       make([]uint8, len(lengths)/4),
		saturations: new([4][256]float64),
	}
	for position := range f.short {
		f.short[position] = uint8(min(order.Uint32(lengths[4*position:]), math.MaxUint8))
	}
	for frequency := 1; frequency < len(f.saturations); frequency++ {
		for length := range f.saturations[frequency] {
			f.saturations[frequency][length] = f.saturation(uint32(frequency), uint32(length))
		}
	}
	return f
}

func (f *formula) saturation(frequency, length uint32) float64 {
	// The conversion of the product forbids fusing, which only some processors do.
	return float64(frequency) / (float64(frequency) + f.flat + float64(f.slope*float64(length)))
}

// exhausted is the position of a cursor that has passed its last document.
const exhausted = math.MaxUint32

// A cursor moves forward through one term's list.
type cursor struct {
	list
	formula
	weight float64 // in points: inverse document frequency, times the term's count in the query
	bound  points  // of the whole list

	index, opened int // of blocks: where it stands, and which one is in view
	view          block
	at            int
	viewBound     points
	density       float64 // of the block in view: its documents over the positions that they span
}

func newCursor(l list, f formula, weight float64) *cursor {
	c := &cursor{list: l, formula: f, weight: weight * pointsAScore}
	for index := range l.blocks() {
		c.bound = max(c.bound, c.boundOf(index))
	}
	c.rewind()
	return c
}

func (c *cursor) rewind() {
	c.index = 0
	c.enter()
}

// score is never 0, so that a document with any term is a hit.
func (c *cursor) score(position, frequency uint32) points {
	if length := c.short[position]; frequency < 4 && length < math.MaxUint8 {
		return points(c.weight*c.saturations[frequency][length]) + 1
	}
	return c.unusualScore(position, frequency)
}

func (c *cursor) unusualScore(position, frequency uint32) points {
	return points(c.weight*c.saturation(frequency, order.Uint32(c.lengths[4*int(position):]))) + 1
}

// boundOf allows for the rounding of score.
func (c *cursor) boundOf(block int) points {
	s := c.summary(block)
	return points(c.weight*(1+1e-9)/(1+c.flat/float64(s.mostFrequency)+c.slope*float64(s.leastSpacing))) + 2
}

// position is for a cursor that has only been moved by pour.
func (c *cursor) position() uint32 {
	if c.index == c.blocks() {
		return exhausted
	}
	return c.view.position(c.at)
}

// pour adds the scores of the documents before end to a window.
func (c *cursor) pour(w *window, end uint32) {
	for c.index < c.blocks() {
		b, short, saturations, weight := c.view, c.short, c.saturations, c.weight
		for at := c.at; at < b.size; at++ {
			position, frequency := b.position(at), b.frequencies.at(at)
			if position >= end {
				c.at = at
				return
			}
			if length := short[position]; frequency < 4 && length < math.MaxUint8 { // score, which is too long to be inlined
				w.add(position, points(weight*saturations[frequency][length])+1)
			} else {
				w.add(position, c.unusualScore(position, frequency))
			}
		}
		c.index++
		if c.index < c.blocks() {
			c.enter()
		}
	}
}

func (c *cursor) enter() {
	c.open(c.index, &c.view)
	c.opened = c.index
	c.at = 0
	c.viewBound = c.boundOf(c.index)
	c.density = float64(c.view.size) / float64(c.last(c.index)-c.view.base+1)
}

// boundWithin moves an optional term's cursor to a stretch of the corpus, and bounds its scores there.
func (c *cursor) boundWithin(start, end uint32) (bound points) {
	for c.index < c.blocks() && c.last(c.index) < start {
		c.index++
	}
	for block := c.index; block < c.blocks() && (block == c.index || c.last(block-1) < end); block++ {
		bound = max(bound, c.boundOf(block))
	}
	return bound
}

// addTo adds the term's scores to matches that are in order, and keeps those that then beat a score.
func (c *cursor) addTo(matches []match, toBeat points) []match {
	kept := 0
	for _, m := range matches {
		m.score += c.probe(m.position, toBeat-m.score)
		matches[kept] = m
		kept += isLess(toBeat, m.score)
	}
	return matches[:kept]
}

// probe returns a document's score. It may return 0 for one that is no more than needed.
func (c *cursor) probe(position uint32, needed points) points {
	for c.index < c.blocks() && c.last(c.index) < position {
		c.index++
	}
	if c.index == c.blocks() {
		return 0
	}
	if c.opened != c.index {
		c.enter()
	}
	if c.viewBound <= needed {
		return 0
	}
	// A walk from where an even spread would put it is faster than bisection.
	b := &c.view
	wanted := position - b.base
	at := min(int(float64(wanted)*c.density), b.size-1)
	for b.positions.at(at) < wanted {
		at++
	}
	for at > 0 && b.positions.at(at) > wanted {
		at--
	}
	if b.positions.at(at) != wanted {
		return 0
	}
	return c.score(position, b.frequencies.at(at))
}
