package scan

import (
	"context"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/internal/vectors"
)

// The exact scan reports only the best score of each bin of neighbouring rows. The best k rows lie in the best k bins.
const (
	floatTile = 16384
	floatBin  = 16
	spareBins = 4 // for the device's rounding, and the one bin that padding may flatter
)

// floats is the table of a store that has no codes.
type floats struct {
	team  *device.Team
	store *vectors.Store
	tiles []*device.Buffer
}

// FloatBytes returns what each device holds of so many vectors, and what a pass adds.
func FloatBytes(rows, width, devices int) (held, scratch int64) {
	tile := min(roundUp(rows, floatBin), floatTile)
	own := int64(min(divideUp(divideUp(rows, floatTile), devices)*floatTile, roundUp(rows, floatBin)))
	return 4 * own * int64(width), 4 * MostQueries * (int64(tile+width) + own/floatBin)
}

func loadFloats(ctx context.Context, team *device.Team, store *vectors.Store) Table {
	t := &floats{team: team, store: store}
	err := store.EachBlock(ctx, floatTile, func(_ int, block []float32) (err error) {
		defer device.Catch(&err)
		t.tiles = append(t.tiles, t.upload(len(t.tiles), block, roundUp(len(block)/store.Width, floatBin)))
		return nil
	})
	if err != nil {
		t.Free()
		panic(err)
	}
	return t
}

func (t *floats) programsOf(tile int) *device.Programs {
	return t.team.Members[tile%len(t.team.Members)]
}

// upload pads some vectors to so many rows, on a tile's device.
func (t *floats) upload(tile int, numbers []float32, rows int) *device.Buffer {
	if missing := rows*t.store.Width - len(numbers); missing > 0 {
		numbers = slices.Concat(numbers, make([]float32, missing))
	}
	return device.Upload(t.programsOf(tile).Device, numbers, rows, t.store.Width)
}

func (t *floats) Free() { device.Free(t.tiles...) }

func (t *floats) Shortlists(queries [][]float32, top int) [][]vectors.Span {
	p := t.newPass(queries, top)
	defer p.free()
	for i, tile := range t.tiles {
		p.queue(i, tile)
	}
	for i := range t.tiles {
		p.collect(i)
	}
	return spansOf(p.podiums, floatBin, t.store.Rows)
}

// ExactShortlists is those of a table without codes, for any store. It holds only one tile at a time.
func ExactShortlists(ctx context.Context, team *device.Team, store *vectors.Store, queries [][]float32, top int) [][]vectors.Span {
	t := &floats{team: team, store: store}
	p := t.newPass(queries, top)
	defer p.free()
	device.Check(store.EachBlock(ctx, floatTile, func(first int, block []float32) error {
		i := first / floatTile
		p.queue(i, t.upload(i, block, roundUp(len(block)/store.Width, floatBin)).Once())
		p.collect(i)
		return nil
	}))
	return spansOf(p.podiums, floatBin, store.Rows)
}

type floatPass struct {
	*floats
	queries []*device.Buffer // by rank
	peaks   []*device.Buffer // by tile
	podiums []podium
}

func (t *floats) newPass(queries [][]float32, top int) *floatPass {
	p := &floatPass{floats: t, podiums: newPodiums(len(queries), min(top, t.store.Rows)+spareBins)}
	for rank := range t.team.Members {
		p.queries = append(p.queries, t.upload(rank, slices.Concat(queries...), queryBuckets.Fit(len(queries))))
	}
	return p
}

func (p *floatPass) queue(i int, tile *device.Buffer) {
	call := p.programsOf(i).Call("scan vectors")
	queries, rows := call.Read(p.queries[i%len(p.queries)]), call.Read(tile)
	p.peaks = append(p.peaks, call.Eval(func(*Graph) *Node {
		scores := ops.Linear(queries.Node, rows.Node)
		return ReduceMax(Reshape(scores, scores.Shape().Dim(0), -1, floatBin), 2)
	}))
}

func (p *floatPass) collect(tile int) {
	bins := p.peaks[tile].Shape.Dim(1)
	peaks := device.Take[float32](p.peaks[tile])
	for q := range p.podiums {
		for bin, peak := range peaks[q*bins:][:bins] {
			if p.podiums[q].takes(peak) {
				p.podiums[q].add(peak, tile*floatTile+bin*floatBin)
			}
		}
	}
}

func (p *floatPass) free() { device.Free(slices.Concat(p.queries, p.peaks)...) }
