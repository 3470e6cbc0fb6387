package mockcudnn

import (
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/gomlx/compute/dtypes/bfloat16"

	"github.com/forage/forage/internal/device/fmha"
)

// tile is how many keys the softmax takes at a time. As in cuDNN, it is online and in float32, and its weights are
// rounded to bfloat16. So a tile that a bias hides wholly is as hard for it as for cuDNN.
const tile = 128

// A reference is one run of a call.
type reference struct {
	scale    float32
	isCausal bool

	q, k, v, out, dOut, dQ, dK, dV                 heads
	bias                                           array[bfloat16.BFloat16]
	stats                                          array[float32]
	queryLengths, keyLengths, keyPages, valuePages array[int32]
}

func run(c fmha.Call, operands, results []unsafe.Pointer) error {
	outputs := results
	if c.IsBackward() {
		outputs = operands
	}
	r := reference{
		scale: float32(c.Scale), isCausal: c.IsCausal,
		q: headsOf(c.Q, operands), k: headsOf(c.K, operands), v: headsOf(c.V, operands), bias: arrayOf[bfloat16.BFloat16](c.Bias, operands),
		queryLengths: arrayOf[int32](c.QueryLengths, operands), keyLengths: arrayOf[int32](c.KeyLengths, operands),
		keyPages: arrayOf[int32](c.KeyPages, operands), valuePages: arrayOf[int32](c.ValuePages, operands),
		out: headsOf(c.Out, outputs), stats: arrayOf[float32](c.Stats, outputs),
		dOut: headsOf(c.DOut, operands), dQ: headsOf(c.DQ, results), dK: headsOf(c.DK, results), dV: headsOf(c.DV, results),
	}
	work := r.forward
	if c.IsBackward() {
		work = r.backward
		r.dQ.spoil()
		r.dK.spoil()
		r.dV.spoil()
	} else {
		r.out.spoil()
		r.stats.fill(notANumber)
	}
	for row := range c.Q.Dims[0] {
		if err := r.checkLengths(row); err != nil {
			return err
		}
		for kvHead := range c.K.Dims[1] {
			work(r.groupOf(row, kvHead))
		}
	}
	return nil
}

// room returns how many queries and keys a row can have.
func (r reference) room() (queries, keys int) {
	if r.keyPages.isGiven() {
		return r.q.Dims[2], r.keyPages.Dims[2] * r.k.Dims[2]
	}
	return r.q.Dims[2], r.k.Dims[2]
}

func (r reference) lengths(row int) (queries, keys int) {
	if !r.keyLengths.isGiven() {
		return r.room()
	}
	return int(*r.queryLengths.at(row)), int(*r.keyLengths.at(row))
}

func (r reference) checkLengths(row int) error {
	queries, keys := r.lengths(row)
	mostQueries, mostKeys := r.room()
	if queries < 1 || queries > mostQueries || keys < 1 || keys > mostKeys {
		return fmt.Errorf("row %d has %d queries and %d keys, where cuDNN takes 1 to %d and 1 to %d",
			row, queries, keys, mostQueries, mostKeys)
	}
	isOutside := func(page int32) bool { return page < 0 || int(page) >= r.k.Dims[0] }
	if slices.ContainsFunc(r.keyPages.numbers, isOutside) || slices.ContainsFunc(r.valuePages.numbers, isOutside) {
		return fmt.Errorf("a table names a page outside the cache's %d", r.k.Dims[0])
	}
	return nil
}

// A group is the heads of one row that share their keys and values.
type group struct {
	row, kvHead, queries int
	heads                []int
	keys, values         [][]float32
}

func (r reference) groupOf(row, kvHead int) group {
	queries, keys := r.lengths(row)
	g := group{row: row, kvHead: kvHead, queries: queries}
	size := r.q.Dims[1] / r.k.Dims[1]
	for i := range size {
		g.heads = append(g.heads, kvHead*size+i)
	}
	read := func(from heads, pages array[int32], token int) []float32 {
		if !pages.isGiven() {
			return from.read(row, kvHead, token)
		}
		pageSize := from.Dims[2]
		return from.read(int(*pages.at(row, 0, token/pageSize, 0)), kvHead, token%pageSize)
	}
	for token := range keys {
		g.keys = append(g.keys, read(r.k, r.keyPages, token))
		g.values = append(g.values, read(r.v, r.valuePages, token))
	}
	return g
}

// scores has one for each key that a query sees. cuDNN's causal mask starts at the first query and the first key.
func (r reference) scores(g group, query int, q []float32) []float32 {
	seen := len(g.keys)
	if r.isCausal {
		seen = min(seen, query+1)
	}
	scores := make([]float32, seen)
	for key := range scores {
		scores[key] = r.scale * dot(q, g.keys[key])
		if r.bias.isGiven() {
			scores[key] += r.bias.at(g.row, 0, query, key).Float32()
		}
	}
	return scores
}

func (r reference) forward(g group) {
	if g.kvHead == 0 {
		r.countPairs(g)
	}
	for _, head := range g.heads {
		for query := range g.queries {
			q := r.q.read(g.row, head, query)
			peak, mass := float32(math.Inf(-1)), float32(0)
			sum := make([]float32, len(q))
			key := 0
			for scores := range slices.Chunk(r.scores(g, query, q), tile) {
				newPeak := max(peak, slices.Max(scores))
				fade := exp(peak - newPeak)
				peak = newPeak
				mass *= fade
				scale(sum, fade)
				for _, score := range scores {
					weight := exp(score - peak)
					mass += weight
					addMultiple(sum, narrow(weight).Float32(), g.values[key])
					key++
				}
			}
			scale(sum, 1/mass)
			r.out.write(g.row, head, query, sum)
			if r.stats.isGiven() {
				*r.stats.at(g.row, head, query) = peak + float32(math.Log(float64(mass)))
			}
		}
	}
}

func (r reference) countPairs(g group) {
	for first := 0; first < g.queries; first += tile {
		for key := 0; key < len(g.keys) && (!r.isCausal || key <= first); key += tile {
			pairs.Add(tile * tile)
		}
	}
}

func (r reference) backward(g group) {
	dim := r.q.Dims[3]
	dKeys, dValues := make([]float32, len(g.keys)*dim), make([]float32, len(g.keys)*dim)
	for _, head := range g.heads {
		for query := range g.queries {
			q, dOut, dQ := r.q.read(g.row, head, query), r.dOut.read(g.row, head, query), make([]float32, dim)
			expected, logMass := dot(dOut, r.out.read(g.row, head, query)), *r.stats.at(g.row, head, query)
			for key, score := range r.scores(g, query, q) {
				weight := exp(score - logMass)
				dScore := narrow(r.scale * weight * (dot(dOut, g.values[key]) - expected)).Float32()
				addMultiple(dQ, dScore, g.keys[key])
				addMultiple(dKeys[key*dim:], dScore, q)
				addMultiple(dValues[key*dim:], narrow(weight).Float32(), dOut)
			}
			r.dQ.write(g.row, head, query, dQ)
		}
	}
	for key := range g.keys {
		r.dK.write(g.row, g.kvHead, key, dKeys[key*dim:][:dim])
		r.dV.write(g.row, g.kvHead, key, dValues[key*dim:][:dim])
	}
}
