package scan

import (
	"context"
	"math"
	"slices"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/vectors"
)

// A CodeShape says how codes lie on the devices. Each bin offers only its best row, so there are thousands of them. A bin's rows are
// far apart, since neighbours are often one article's passages and would hide each other.
type CodeShape struct {
	Rows            int
	Tiles, TileRows int
	Bins            int // of a tile
	SlabTiles       int // that one program scans
	Bytes           int // of a row
}

// CodeShapeOf lays out so many vectors.
func CodeShapeOf(rows, width, devices int, isGPU bool) CodeShape {
	const mostTileRows, leastBins, deepestBin = 65536, 8192, 1024
	depth := 1
	for depth < deepestBin && 2*depth*leastBins <= rows {
		depth *= 2
	}
	s := CodeShape{Rows: rows, SlabTiles: 1, Bytes: vectors.CodeBytes(width)}
	s.TileRows = min(roundUp(rows, depth*ops.CodeBinUnit), mostTileRows)
	s.Tiles, s.Bins = divideUp(rows, s.TileRows), s.TileRows/depth
	if isGPU { // where a tile takes less time than starting a program does
		s.SlabTiles = min(divideUp(s.Tiles, devices), 16)
	}
	return s
}

// DeviceBytes returns what the first device holds, and what a pass adds if the kernels are portable.
func (s CodeShape) DeviceBytes(devices int) (held, scratch int64) {
	tiles := int64(min(divideUp(divideUp(s.Tiles, s.SlabTiles), devices)*s.SlabTiles, s.Tiles))
	unpacked, scores := int64(s.TileRows)*int64(4*s.Bytes)*2, int64(s.TileRows)*MostQueries*4
	return tiles * int64(s.TileRows) * int64(s.Bytes+8), unpacked + scores + tiles*int64(s.Bins)*MostQueries*8
}

type codes struct {
	CodeShape
	team  *device.Team
	mean  []float32
	slabs []slab
}

type slab struct{ packed, factors *device.Buffer }

// A CodeSource copies the next row's codes, and returns its two factors.
type CodeSource func(codes []byte) (s, b float32, err error)

// LoadCodes is Load for the codes of vectors that have this mean.
func LoadCodes(ctx context.Context, team *device.Team, shape CodeShape, mean []float32, next CodeSource) Table {
	t := &codes{CodeShape: shape, team: team, mean: mean}
	if err := t.load(ctx, next); err != nil {
		t.Free()
		panic(err)
	}
	return t
}

func (t *codes) load(ctx context.Context, next CodeSource) (err error) {
	defer device.Catch(&err)
	loading := progress.Start("Loading codes", t.Rows, "")
	defer loading.End()
	packed, factors := make([]byte, t.SlabTiles*t.TileRows*t.Bytes), make([]float32, t.SlabTiles*2*t.TileRows)
	for first := 0; first < t.Tiles; first += t.SlabTiles {
		device.Check(ctx.Err())
		tiles := min(t.SlabTiles, t.Tiles-first)
		for i := range tiles * t.TileRows {
			s, b := float32(0), float32(ops.Hidden) // which no real row loses to
			if first*t.TileRows+i < t.Rows {
				s, b, err = next(packed[i*t.Bytes:][:t.Bytes])
				device.Check(err)
				loading.Done()
			}
			at := i + i/t.TileRows*t.TileRows
			factors[at], factors[at+t.TileRows] = s, b
		}
		d := t.programsOf(len(t.slabs)).Device
		t.slabs = append(t.slabs, slab{
			device.Upload(d, packed[:tiles*t.TileRows*t.Bytes], tiles, t.TileRows, t.Bytes),
			device.Upload(d, factors[:tiles*2*t.TileRows], tiles, 2, t.TileRows),
		})
	}
	return nil
}

func (t *codes) programsOf(slab int) *device.Programs {
	return t.team.Members[slab%len(t.team.Members)]
}

func (t *codes) Free() {
	for _, s := range t.slabs {
		device.Free(s.packed, s.factors)
	}
}

// round centres the queries and makes whole numbers of them, as ops.WholeQueries has them, for so many rows.
func (t *codes) round(queries [][]float32, rows int) (values []int8, scales []float32) {
	values, scales = make([]int8, rows*4*t.Bytes), make([]float32, rows*2)
	for q, query := range queries {
		var largest, sum float64
		for i, x := range query {
			largest = max(largest, math.Abs(float64(x-t.mean[i])))
		}
		unit := max(largest, 1e-30) / math.MaxInt8
		for i, x := range query {
			whole := math.Round(float64(x-t.mean[i]) / unit)
			values[q*4*t.Bytes+i] = int8(whole)
			sum += whole
		}
		scales[2*q], scales[2*q+1] = float32(unit), float32(vectors.Middle*sum)
	}
	return values, scales
}

func (t *codes) Shortlists(queries [][]float32, top int) [][]vectors.Span {
	padded := queryBuckets.Fit(len(queries))
	values, scales := t.round(queries, padded)
	var uploaded, found [][]*device.Buffer
	defer func() { device.Free(slices.Concat(append(uploaded, found...)...)...) }()
	for _, d := range t.team.Group {
		uploaded = append(uploaded, []*device.Buffer{device.Upload(d, values, padded, 4*t.Bytes), device.Upload(d, scales, padded, 2)})
	}
	for i, s := range t.slabs {
		call := t.programsOf(i).Call("scan codes")
		packed, factors, own := call.Read(s.packed), call.Read(s.factors), call.ReadAll(uploaded[i%len(uploaded)])
		found = append(found, call.Run(func(*Graph) []*Node {
			whole := ops.WholeQueries{Values: own[0].Node, Scales: own[1].Node}
			peaks, places := ops.CodePeaks(ops.Codes{Packed: packed.Node, Factors: factors.Node}, whole, t.Bins)
			return []*Node{peaks, places}
		}))
	}

	const leastShortlist, rowsAHit = 64, 8
	podiums := newPodiums(len(queries), max(leastShortlist, rowsAHit*min(top, t.Rows)))
	for i, results := range found {
		t.collect(podiums, i*t.SlabTiles, results[0], results[1])
	}
	return spansOf(podiums, 1, t.Rows)
}

func (t *codes) collect(podiums []podium, firstTile int, foundPeaks, foundPlaces *device.Buffer) {
	bins := foundPeaks.Shape.Dim(1) * t.Bins
	peaks, places := device.Take[float32](foundPeaks), device.Take[int32](foundPlaces)
	for q := range podiums {
		for bin, peak := range peaks[q*bins:][:bins] {
			if podiums[q].takes(peak) {
				podiums[q].add(peak, (firstTile+bin/t.Bins)*t.TileRows+int(places[q*bins+bin])*t.Bins+bin%t.Bins)
			}
		}
	}
}
