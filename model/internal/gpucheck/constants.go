package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/cards"
	"github.com/forage/forage/model/internal/forest"
	"github.com/forage/forage/model/internal/rates"
)

const tera, giga = 1e12, 1e9

func (c *check) stopwatch() rates.Stopwatch {
	return rates.Stopwatch{Programs: c.first.Programs(device.Kernels{CuDNN: true}), DType: dtypes.BFloat16, Patience: time.Second / 2}
}

// guessed returns what forage plan takes this card's rates to be.
func (c *check) guessed() rates.Rates {
	return rates.Of(cards.Like(c.device.Name(), c.first.PoolBytes), true, true)
}

func (c *check) heads() rates.Heads {
	return rates.Heads{Count: c.size.heads, KVCount: c.size.kvHeads, Dim: c.size.headDim()}
}

func startTable() { fmt.Println("| What | Measured | Guessed |\n|---|---|---|") }

func row(what string, measured, guessed float64) {
	fmt.Printf("| %s | %.3g | %.3g |\n", what, measured, guessed)
}

// constants measures what the estimates only guess.
func (c *check) constants() error {
	s, guessed := c.stopwatch(), c.guessed()
	startTable()
	row("a call that is queued, ms", 1e3*s.Call(false), 1e3*guessed.Call)
	row("a call that is waited for, ms", 1e3*s.Call(true), 1e3*guessed.Wait)
	c.elementwise(s, guessed)
	c.decoding(s, guessed)
	c.trainingAttention(s, guessed)
	c.offloading(s, guessed)
	return nil
}

// products is a command of its own, since XLA reads only once whether it may use Triton for them.
func (c *check) products() error {
	s, guessed, width, mlpWidth := c.stopwatch(), c.guessed(), c.size.width, c.size.mlpWidth
	fmt.Printf("XLA_FLAGS is `%s`.\n\n", os.Getenv("XLA_FLAGS"))
	startTable()
	for _, tokens := range []int{5120 / c.size.shrink, 512 / c.size.shrink} {
		what := fmt.Sprint("the MLP's product for ", tokens, " tokens, TFLOP/s")
		row(what, s.Products(tokens, width, mlpWidth)/tera, guessed.Products/tera)
	}
	row("reading the head for one token, TB/s", s.Streaming(2*c.size.vocabulary*width)/tera, guessed.Streaming/tera)
	c.reportPrograms()
	return nil
}

func (c *check) elementwise(s rates.Stopwatch, guessed rates.Rates) {
	tokens := 5120 / c.size.shrink
	halves := []*device.Buffer{s.Noise(s.DType, tokens, c.size.mlpWidth), s.Noise(s.DType, tokens, c.size.mlpWidth)}
	seconds := s.Program("SwiGLU", halves, func(x []*Node) []*Node { return []*Node{ConvertDType(ops.SwiGLU(x[0], x[1]), s.DType)} })
	row("element-wise work, TB/s", float64(3*2*tokens*c.size.mlpWidth)/seconds/tera, guessed.Memory/tera)
}

// decoding tells whether cuDNN reads a key once for all the heads that share it.
// If not, folding those heads into the axis of the queries would.
func (c *check) decoding(s rates.Stopwatch, guessed rates.Rates) {
	const page = 64
	h, rows, pages := c.heads(), 512/c.size.shrink, 18/c.size.shrink
	tables := make([]int32, rows*pages)
	for i := range tables {
		tables[i] = int32(i)
	}
	for _, form := range []struct {
		name           string
		queries, heads int
	}{{"plain", 1, h.Count}, {"folded", h.Count / h.KVCount, h.KVCount}} {
		cache := func() *device.Buffer { return s.Noise(s.DType, len(tables), page, h.KVCount, h.Dim) }
		arguments := []*device.Buffer{
			s.Noise(s.DType, rows, form.queries, form.heads, h.Dim), cache(), cache(),
			device.Upload(c.first, tables, rows, pages), device.Upload(c.first, slices.Repeat([]int32{int32(pages * page)}, rows)),
		}
		seconds := s.Program("decoding", arguments, func(x []*Node) []*Node {
			return []*Node{device.CuDNN{}.InferPaged(x[0], x[1], x[2], x[3], x[4])}
		})
		bytes := float64(2 * 2 * len(tables) * page * h.KVCount * h.Dim)
		row("reading keys in decoding, "+form.name+", TB/s", bytes/seconds/tera, guessed.Streaming/tera)
	}
}

// trainingAttention takes one pack of three episodes forward and back in both forms, with all that is gathered for them.
func (c *check) trainingAttention(s rates.Stopwatch, guessed rates.Rates) {
	h, shrink := c.heads(), c.size.shrink
	tokens, block := 5120/shrink, 512/shrink
	var pack forest.Forest
	pack.Grow(-1, 2200/shrink)
	pack.Grow(int32(150/shrink), 1700/shrink)
	pack.Grow(-1, 1100/shrink)
	pack.PadTo(tokens)
	measure := func(name string, pairs int64, guess float64, tree []*device.Buffer, attend func(q, k, v *Node, tree []*Node) *Node) {
		seconds := s.Program(name, append(s.QKV(tokens, h), tree...), func(x []*Node) []*Node {
			return Gradient(ReduceAllSum(Square(ops.Widen(attend(x[0], x[1], x[2], x[3:])))), x[:3]...)
		})
		const forwardAndBack = 3.5
		flops := forwardAndBack * 4 * float64(h.Count*h.Dim) * float64(pairs)
		row(name+", forward and back, ms (the guess leaves out the gathers)", 1e3*seconds, 1e3*flops/guess)
	}

	visible, ends := pack.Visibility(block, tokens)
	lists := []*device.Buffer{device.Upload(c.first, visible, tokens/block, tokens), device.Upload(c.first, ends, tokens/block, tokens)}
	measure("attention with a bias", pack.BlockPairs(block), guessed.BlockAttention, lists, func(q, k, v *Node, tree []*Node) *Node {
		return ops.TreeAttention(q, k, v, tree[0], tree[1])
	})

	grid := forest.Grid{Rows: 4, Length: tokens}
	inRows, lengths, places := pack.Paths(grid)
	paths := []*device.Buffer{
		device.Upload(c.first, inRows, grid.Rows, grid.Length), device.Upload(c.first, lengths), device.Upload(c.first, places),
	}
	measure("attention as causal rows", pack.PathPairs(grid), guessed.PathAttention, paths, func(q, k, v *Node, tree []*Node) *Node {
		return ops.PathAttention(q, k, v, ops.Paths{Tokens: tree[0], Lengths: tree[1], Places: tree[2]})
	})
}

// offloading moves about one layer's moments to the host and back.
func (c *check) offloading(s rates.Stopwatch, guessed rates.Rates) {
	numbers := 3 * c.size.width * c.size.mlpWidth
	vector := s.Noise(dtypes.Float32, numbers)
	defer device.Free(vector)
	var out, back time.Duration
	s.Time(func() {
		start := time.Now()
		c.first.Offload(vector)
		out = time.Since(start)
		call := s.Programs.Call("touch")
		x := call.Update(vector)
		call.Do(func() { x.Set(Neg(x.Node)) })
		device.Wait(vector)
		back = time.Since(start) - out
	})
	row("offloading, GB/s", 4*float64(numbers)/out.Seconds()/giga, guessed.Host/giga)
	row("reloading what is offloaded, GB/s", 4*float64(numbers)/back.Seconds()/giga, guessed.Host/giga)
}
