package model

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/vectors"
	"github.com/forage/forage/model/internal/scan"
)

// Vectors are those that forage index has stored, or their codes, spread over some devices. They are safe for concurrent use.
type Vectors struct {
	store *vectors.Store
	team  *device.Team

	mu    sync.Mutex
	table scan.Table // nil once closed
}

// LoadVectors takes the folder of an index's vectors, and kernels as Options does.
func LoadVectors(ctx context.Context, d *Device, dir, kernels string) (*Vectors, error) {
	set, err := chooseKernels(kernels, d.IsGPU())
	if err != nil {
		return nil, err
	}
	v := &Vectors{team: d.group.Team(device.Kernels{CPU: set})}
	if v.store, err = vectors.Open(dir); err != nil {
		return nil, err
	}
	err = catching(func() {
		v.table = scan.Load(ctx, v.team, v.store, d.IsGPU())
		if d.IsGPU() { // for the same reason as an encoder's
			scan.WarmUp(v.table, v.store.Width)
		}
	})
	if err != nil {
		v.Close()
		return nil, err
	}
	return v, nil
}

// A Neighbour is a passage, by its position in the index, and its vector's inner product with a query.
type Neighbour struct {
	Row   int
	Score float64
}

// Nearest returns each query's best top passages, best first, with ties to the earlier. The scores are exact.
// Where there are codes, a passage may be missed.
func (v *Vectors) Nearest(ctx context.Context, queries [][]float32, top int) ([][]Neighbour, error) {
	return v.search(ctx, queries, top, func(pass [][]float32) [][]vectors.Span { return v.table.Shortlists(pass, top) })
}

// ExactlyNearest is Nearest that misses none. It reads every vector from its file.
func (v *Vectors) ExactlyNearest(ctx context.Context, queries [][]float32, top int) ([][]Neighbour, error) {
	return v.search(ctx, queries, top, func(pass [][]float32) [][]vectors.Span {
		return scan.ExactShortlists(ctx, v.team, v.store, pass, top)
	})
}

func (v *Vectors) search(
	ctx context.Context, queries [][]float32, top int, shortlist func(pass [][]float32) [][]vectors.Span,
) (found [][]Neighbour, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	switch {
	case v.table == nil:
		return nil, errClosed
	case top < 1:
		return nil, fmt.Errorf("a search must ask for at least 1 document, not %d", top)
	case slices.ContainsFunc(queries, func(query []float32) bool { return len(query) != v.store.Width }):
		return nil, fmt.Errorf("a query must have %d numbers, as the vectors do", v.store.Width)
	}
	defer device.Catch(&err)
	var shortlists [][]vectors.Span
	for pass := range slices.Chunk(queries, scan.MostQueries) {
		device.Check(ctx.Err())
		shortlists = append(shortlists, shortlist(pass)...)
	}
	const readsAtOnce = 64 // which a solid-state disk needs to be busy
	found = make([][]Neighbour, len(queries))
	err = inParallel(len(queries), readsAtOnce, func(i int) error {
		matches, err := v.store.Rescore(queries[i], shortlists[i], top)
		for _, match := range matches {
			found[i] = append(found[i], Neighbour(match))
		}
		return err
	})
	return found, err
}

// Close waits for a search in progress, and frees the device memory.
func (v *Vectors) Close() {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.table != nil {
		v.table.Free()
	}
	v.table = nil
	v.store.Close()
}
