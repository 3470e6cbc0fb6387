package engine

import (
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// A runner turns the scheduler's decisions into arrays. It holds the cache on the device, and runs the programs that update it in place.
type runner struct {
	programs *device.Programs
	weights  [2]*transformer.Weights // by lm.Weights
	options  Options

	Sizes
	pieces, rows device.Buckets
	state        [][]*device.Buffer // by layer, the arrays of its kind's State
	stopTable    *device.Buffer
}

// Sizes are those of the cache and of the largest calls.
type Sizes struct {
	Page       int // tokens in a page
	Pages      int
	TableWidth int // pages in a whole context
	Piece      int // tokens in one row of a prefill
	Pieces     int
	Copies     int // of pages, in one call
	States     int // sequences whose recurrent states are kept; 0 if no layer has any
}

// Sizes returns what follows from the options on a GPU or a CPU.
func (o Options) Sizes(isGPU bool) Sizes {
	s := Sizes{Page: 16, Piece: 16, Pieces: 32, Copies: 16}
	if isGPU {
		s = Sizes{Page: 64, Piece: 128, Pieces: 32, Copies: 64}
	}
	s.TableWidth = (o.Context + s.Page - 1) / s.Page
	s.Pages = max((o.CacheTokens+s.Page-1)/s.Page, s.TableWidth)
	if o.CacheTokens == 0 {
		s.Pages = o.Slots * s.TableWidth
	}
	if o.IsRecurrent {
		// Beside those of the rows, there are the states of episodes that are searching, and of prompts that may be forked.
		s.States = 2 * o.Slots
	}
	return s
}

func newRunner(d *device.Device, policy, reference *transformer.Weights, o Options) *runner {
	r := &runner{programs: d.Programs(o.Kernels), options: o, Sizes: o.Sizes(d.Kind == plugin.CUDA)}
	r.weights[lm.Policy], r.weights[lm.Reference] = policy, reference
	r.pieces, r.rows = r.pieceBuckets(), o.rowBuckets()
	return r
}

func (s Sizes) pieceBuckets() device.Buckets { return device.NewBuckets(s.Pieces, 4, 3, 1) }

func (o Options) rowBuckets() device.Buckets {
	const fewestRows = 8 // which take no longer than one, since a step's time goes on reading the weights
	return device.NewBuckets(o.Slots, 2, 4, min(o.Slots, fewestRows))
}

func (r *runner) allocate() {
	w := r.weights[lm.Policy]
	for _, layer := range w.Layers[len(r.state):] {
		var arrays []*device.Buffer
		for _, entry := range layer.Kind.State().ByToken {
			arrays = append(arrays, r.programs.Zeros(shapes.Make(w.DType(), append([]int{r.Pages, r.Page}, entry...)...)))
		}
		for _, entry := range layer.Kind.State().BySequence {
			arrays = append(arrays, r.programs.Zeros(shapes.Make(dtypes.Float32, append([]int{r.States}, entry...)...)))
		}
		r.state = append(r.state, arrays)
	}
}

func (r *runner) release() {
	device.Free(slices.Concat(r.state...)...)
	r.state = nil
}

// warmUp compiles every program, then runs the largest on padding, so that a shortage of memory shows now.
func (r *runner) warmUp(under lm.Weights, stops *stopTable) {
	w := r.weights[under]
	// XLA's tuner, if it is on, takes its buffers from the same pool, so a cache that does not exist yet is only rehearsed.
	r.programs.Rehearse(func() {
		if r.state == nil {
			r.allocate()
			defer r.release()
		}
		r.copyPages(nil)
		r.copyStates(nil)
		for _, count := range r.pieces {
			r.prefill(w, w.EveryLayer(), make([]piece, count))
		}
		for _, count := range r.rows {
			r.decode(w, make([]decoding, count), stops)
		}
	})
	r.allocate()
	r.prefill(w, w.OneLayerOfEachKind(), make([]piece, r.pieces.Top()))
	r.decode(w, make([]decoding, r.rows.Top()), stops)
}

// A placement is arch.Rows on the device.
type placement struct{ rotations, tables, starts, counts, slots *device.Buffer }

func (p placement) free() { device.Free(p.rotations, p.tables, p.starts, p.counts, p.slots) }

// uploadTables pads the tables to this many, each as wide as a whole context.
func (r *runner) uploadTables(count int, table func(i int) []int32) *device.Buffer {
	tables := make([]int32, count*r.TableWidth)
	for i := range count {
		copy(tables[i*r.TableWidth:], table(i))
	}
	return device.Upload(r.programs.Device, tables, count, r.TableWidth)
}

// throughLayers takes x through some of the model's layers in place, one program each.
func (r *runner) throughLayers(name string, w *transformer.Weights, layers []int, x *device.Buffer, at placement) {
	for _, i := range layers {
		call := r.programs.Call(name + ", " + w.Layers[i].Kind.Name())
		layer, state, x := w.ReadLayer(call, i), call.UpdateAll(r.state[i]), call.Update(x)
		rotations, tables, starts, counts := call.Read(at.rotations), call.Read(at.tables), call.Read(at.starts), call.Read(at.counts)
		slots := call.Read(at.slots)
		call.Do(func() {
			pages := ops.Pages{Tables: tables.Node, Starts: starts.Node, Counts: counts.Node}
			rows := arch.Rows{Rotations: rotations.Node, Pages: pages, Slots: slots.Node}
			y, newState := layer.Kind.OverPages(layer.Tensors(), x.Node, state.Nodes(), rows)
			x.Set(y)
			state.Set(newState)
		})
	}
}
