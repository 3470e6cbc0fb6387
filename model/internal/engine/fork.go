package engine

import (
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/state"
	"github.com/forage/forage/model/lm"
)

// fork copies pages, and the recurrent states in slots.
func (r *runner) fork(pages, slots []state.Copy) {
	for copies := range slices.Chunk(pages, r.Copies) {
		r.copyPages(copies)
	}
	for copies := range slices.Chunk(slots, r.stateCopies()) {
		r.copyStates(copies)
	}
}

// stateCopies is how many one call makes. They go through scratch, and a state is far larger than a page.
func (s Sizes) stateCopies() int { return min(max(s.States/16, 1), s.Copies) }

func (r *runner) copyPages(copies []state.Copy) {
	r.copyEntries(padCopies(copies, r.Copies, r.Pages), r.byToken())
}

func (r *runner) copyStates(copies []state.Copy) {
	r.copyEntries(padCopies(copies, r.stateCopies(), r.States), r.bySequence())
}

// padCopies adds copies to a place past the last of so many entries.
func padCopies(copies []state.Copy, count, entries int) []state.Copy {
	return slices.Concat(copies, slices.Repeat([]state.Copy{{To: int32(entries)}}, count-len(copies)))
}

// byToken returns each layer's arrays of pages.
func (r *runner) byToken() (layers [][]*device.Buffer) {
	for i, layer := range r.weights[lm.Policy].Layers {
		layers = append(layers, r.state[i][:len(layer.Kind.State().ByToken)])
	}
	return layers
}

// bySequence returns each layer's arrays of slots.
func (r *runner) bySequence() (layers [][]*device.Buffer) {
	for i, pages := range r.byToken() {
		layers = append(layers, r.state[i][len(pages):])
	}
	return layers
}

func (r *runner) copyEntries(copies []state.Copy, layers [][]*device.Buffer) {
	sources, destinations := make([]int32, len(copies)), make([]int32, len(copies))
	for i, c := range copies {
		sources[i], destinations[i] = c.From, c.To
	}
	from, to := device.Upload(r.programs.Device, sources), device.Upload(r.programs.Device, destinations)
	defer device.Free(from, to)
	for _, arrays := range layers {
		if len(arrays) == 0 {
			continue
		}
		call := r.programs.Call("fork")
		arrays, from, to := call.UpdateAll(arrays), call.Read(from), call.Read(to)
		call.Do(func() {
			for _, array := range arrays {
				array.Set(ops.CopyPages(array.Node, from.Node, to.Node))
			}
		})
	}
}
