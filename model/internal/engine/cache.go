package engine

import (
	"slices"

	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// A cache holds each layer's keys and values, [slot, position, KV head, dim], and runs
// the programs that update them in place.
type cache struct {
	programs *device.Programs
	weights  [2]*transformer.Weights // by lm.Weights
	options  Options

	piece        int // tokens in one row of a prefill, and in one block of a copy
	span         int // positions that attention reads at once
	pieces, rows device.Ladder
	keysValues   []*device.Buffer // two a layer
	stopTable    *device.Buffer
}

func newCache(d *device.Device, policy, reference *transformer.Weights, o Options) *cache {
	c := &cache{programs: d.Programs(), options: o, piece: 16, span: 64, pieces: device.NewLadder(32, 4, 3, 1)}
	c.weights[lm.Policy], c.weights[lm.Reference] = policy, reference
	if d.Kind == plugin.CUDA {
		c.piece, c.span, c.pieces = 64, 512, device.NewLadder(64, 4, 3, 1)
	}
	c.rows = device.NewLadder(o.Slots, 4, 3, 1)
	return c
}

// nowhere is a slot that does not exist: what padding writes there is dropped.
func (c *cache) nowhere() int32 { return int32(c.options.Slots) }

func (c *cache) allocate() {
	w := c.weights[lm.Policy]
	config, length := w.Config, (c.options.Context+c.span-1)/c.span*c.span
	for len(c.keysValues) < 2*config.Layers {
		shape := shapes.Make(w.DType(), c.options.Slots, length, config.KVHeads, config.HeadDim)
		c.keysValues = append(c.keysValues, c.programs.Zeros(shape))
	}
}

func (c *cache) free() {
	device.Free(c.keysValues...)
	device.Free(c.stopTable)
}

func (c *cache) warmUp(under lm.Weights, stops *stopTable) {
	c.allocate()
	c.programs.Rehearse(func() {
		c.copyBlocks(nil)
		for _, count := range c.pieces {
			c.prefill(c.weights[under], make([]piece, count))
		}
		for _, count := range c.rows {
			c.decode(c.weights[under], slices.Repeat([]*slot{{row: &row{job: placeholder, tokens: []int32{0}}}}, count), stops)
		}
	})
}

// attention writes the tokens' keys and values to layer, a pair of nodes that it
// replaces, and attends to the cache. slots is [rows]; positions is [rows, queries];
// writeSlots is like it, with nowhere for a token that is padding.
func (c *cache) attention(layer []*Node, slots, positions, writeSlots *Node) transformer.Attention {
	return func(q, k, v *Node) *Node {
		at := Stack([]*Node{Reshape(writeSlots, -1), Reshape(positions, -1)}, 1)
		layer[0], layer[1] = device.Overwrite(layer[0], at, k), device.Overwrite(layer[1], at, v)
		return kernels.CachedAttention(q, layer[0], layer[1], slots, positions, c.span)
	}
}
