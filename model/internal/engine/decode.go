package engine

import (
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// The rows' fields go to the device in one transfer, as the columns of an int32 matrix.
const (
	slotField = iota
	tokenField
	positionField
	stopStateField
	budgetField // how many tokens the row may sample in this call; 0 for padding
	temperatureField
	seedField // and the next
	fields    = seedField + 2
)

// placeholder stands for a job when programs are only compiled.
var placeholder = &job{Request: lm.Request{Seeds: []lm.Seed{0}}}

// decode samples up to a chunk of tokens for each slot's row.
func (c *cache) decode(w *transformer.Weights, active []*slot, stops *stopTable) []lm.Completion {
	d, rows := c.programs.Device, c.rows.Fit(len(active))
	matrix := make([]int32, rows*fields)
	for i, s := range active {
		r, f := s.row, matrix[i*fields:]
		last, seed := len(r.tokens)-1, r.job.Seeds[r.index]
		f[slotField], f[tokenField], f[positionField] = int32(s.index), r.tokens[last], int32(last)
		f[stopStateField] = int32(r.stopState)
		f[budgetField] = int32(min(c.options.DecodeChunk, len(r.job.Context)+r.job.MaxTokens-len(r.tokens)))
		f[temperatureField] = int32(math.Float32bits(float32(r.job.Temperature)))
		f[seedField], f[seedField+1] = int32(seed), int32(seed>>32)
	}
	c.stopTable = stops.refresh(d, c.stopTable)
	read := []*device.Buffer{device.Upload(d, matrix, rows, fields).Once(), c.stopTable, w.Rotary, w.Embedding.Buffers[0], w.Norm.Buffers[0], w.Head.Buffers[0]}
	for i := range w.Layers {
		read = append(read, w.LayerBuffers(i)...)
	}
	results := c.programs.Run("decode", c.keysValues, read, func(in *device.Arguments) []*Node { return c.decodeLoop(w, in) })
	tokens, logProbs := device.Take[int32](results[0]), device.Take[float32](results[1])

	sampled := make([]lm.Completion, len(active))
	for i := range sampled {
		for at := i; at < len(tokens) && tokens[at] >= 0; at += rows {
			sampled[i].Tokens, sampled[i].LogProbs = append(sampled[i].Tokens, tokens[at]), append(sampled[i].LogProbs, logProbs[at])
		}
	}
	return sampled
}

// decodeLoop runs steps until every row has stopped or spent its budget. Its results are
// the tokens, −1 once a row has stopped, and their log-probabilities: [step, row].
func (c *cache) decodeLoop(w *transformer.Weights, in *device.Arguments) []*Node {
	g := in.Graph
	keysValues, matrix, stopTable := in.Take(len(c.keysValues)), in.Next(), in.Next()
	rotary, embedding, norm, head := in.Next(), in.Next(), in.Next(), in.Next()
	layers := make([]transformer.Layer, len(w.Layers))
	for i := range layers {
		layers[i] = w.BindLayer(in)
	}
	field := func(index int) *Node { return Reshape(Slice(matrix, AxisRange(), AxisElem(index)), -1) }
	slots, start, budget := field(slotField), field(positionField), field(budgetField)
	temperatures, seeds := Bitcast(field(temperatureField), dtypes.Float32), Slice(matrix, AxisRange(), AxisRange(seedField))
	isLive := func(step, stopState *Node) *Node { return And(LessThan(step, budget), IsNonNegative(stopState)) }
	number := func(n int32) *Node { return Const(g, n) }

	const step, last, stopState, tokens, logProbs, cached = 0, 1, 2, 3, 4, 5
	steps, rows := c.options.DecodeChunk, slots.Shape().Dim(0)
	initial := slices.Concat([]*Node{
		number(0), field(tokenField), field(stopStateField),
		BroadcastToDims(number(-1), steps, rows), Zeros(g, shapes.Make(dtypes.Float32, steps, rows)),
	}, keysValues)

	final := device.While(initial,
		func(s []*Node) *Node { return LogicalAny(isLive(s[step], s[stopState])) },
		func(s []*Node) []*Node {
			live := isLive(s[step], s[stopState])
			positions := Where(live, Add(start, s[step]), number(0))
			writeSlots := Where(live, slots, number(c.nowhere()))

			x, rotations := transformer.Embed(embedding, s[last]), kernels.Rows(rotary, positions)
			for i, layer := range layers {
				x = layer.Block(x, rotations, c.attention(s[cached+2*i:], slots, InsertAxes(positions, -1), writeSlots))
			}
			logits := kernels.Logits(kernels.RMSNorm(x, norm, w.Config.NormEpsilon), head, w.Tokens)
			token, logProb := kernels.Sample(logits, temperatures, seeds, positions)

			next := ConvertDType(Gather(stopTable, Stack([]*Node{s[stopState], token}, 1)), dtypes.Int32)
			at := []*Node{s[step], number(0)}
			s[tokens] = DynamicUpdateSlice(s[tokens], InsertAxes(Where(live, token, number(-1)), 0), at)
			s[logProbs] = DynamicUpdateSlice(s[logProbs], InsertAxes(logProb, 0), at)
			s[step], s[last], s[stopState] = AddScalar(s[step], 1), token, Where(live, next, s[stopState])
			return s
		})
	return slices.Concat(final[cached:], []*Node{final[tokens], final[logProbs]})
}
