// Package scan finds, on the devices, the few rows of a store that are worth scoring exactly for a query.
package scan

import (
	"context"
	"slices"
	"sort"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/vectors"
)

// MostQueries share one pass.
const MostQueries = 256

var queryBuckets = device.Buckets{4, 16, 64, MostQueries}

// A Table is a store on the devices, which take its pieces in turn. It is not safe for concurrent use.
type Table interface {
	// Shortlists returns, for each of up to MostQueries, rows among which to look for its best top.
	Shortlists(queries [][]float32, top int) [][]vectors.Span
	Free()
}

// Load reads the store's codes if it has any, and otherwise its vectors.
func Load(ctx context.Context, team *device.Team, store *vectors.Store, isGPU bool) Table {
	if !store.IsCoded {
		return loadFloats(ctx, team, store)
	}
	reader, err := store.OpenCodes()
	device.Check(err)
	defer reader.Close()
	return LoadCodes(ctx, team, CodeShapeOf(store.Rows, store.Width, len(team.Members), isGPU), reader.Mean, reader.Next)
}

// WarmUp compiles all that a table's passes can need.
func WarmUp(t Table, width int) {
	defer progress.Wait("Preparing to scan").End()
	for _, count := range queryBuckets {
		t.Shortlists(slices.Repeat([][]float32{make([]float32, width)}, count), 1)
	}
}

// A podium keeps the best of the candidates that it is offered. A tie goes to the one that came first.
type podium struct {
	room   int
	scores []float32
	rows   []int
}

func newPodiums(count, room int) []podium { return slices.Repeat([]podium{{room: room}}, count) }

func (p *podium) takes(score float32) bool {
	return len(p.scores) < p.room || score > p.scores[p.room-1]
}

func (p *podium) add(score float32, row int) {
	place := sort.Search(len(p.scores), func(i int) bool { return p.scores[i] < score })
	kept := min(len(p.scores), p.room-1)
	p.scores = slices.Insert(p.scores[:kept], place, score)
	p.rows = slices.Insert(p.rows[:kept], place, row)
}

// spansOf gives each row on the podiums so many from there on, within a store.
func spansOf(podiums []podium, count, rows int) [][]vectors.Span {
	spans := make([][]vectors.Span, len(podiums))
	for i, p := range podiums {
		for _, row := range p.rows {
			if row < rows {
				spans[i] = append(spans[i], vectors.Span{First: row, Count: min(count, rows-row)})
			}
		}
	}
	return spans
}

func divideUp(n, unit int) int { return (n + unit - 1) / unit }

func roundUp(n, unit int) int { return divideUp(n, unit) * unit }
