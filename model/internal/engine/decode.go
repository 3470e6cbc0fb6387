package engine

import (
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/arch"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// A decoding is what the device is told of a row. The zero value is padding.
type decoding struct {
	table       []int32
	slot        int32
	token       int32 // the last, which is not cached yet
	position    int
	stopState   int8
	budget      int // how many tokens the row may sample in this call
	temperature float64
	seed        lm.Seed
}

// All but the table goes to the device in one transfer, as the columns of an int32 matrix.
const (
	tokenField = iota
	positionField
	stopStateField
	budgetField
	temperatureField
	slotField
	seedField // and the next
	fields    = seedField + 2
)

// mostUnrolled is the deepest model that a CPU's portable kernels decode in one program.
const mostUnrolled = 4

// decode samples up to its budget of tokens for each row.
func (r *runner) decode(w *transformer.Weights, active []decoding, stops *stopTable) []lm.Completion {
	d, rows := r.programs.Device, r.rows.Fit(len(active))
	padded := append(slices.Clip(active), make([]decoding, rows-len(active))...)
	values := make([]int32, rows*fields)
	for i, row := range active {
		f := values[i*fields:]
		f[tokenField], f[positionField] = row.token, int32(row.position)
		f[stopStateField], f[budgetField] = int32(row.stopState), int32(row.budget)
		f[temperatureField] = int32(math.Float32bits(float32(row.temperature)))
		f[slotField] = row.slot
		f[seedField], f[seedField+1] = int32(row.seed), int32(row.seed>>32)
	}
	matrix := device.Upload(d, values, rows, fields)
	tables := r.uploadTables(rows, func(i int) []int32 { return padded[i].table })
	defer device.Free(matrix, tables)
	r.stopTable = stops.refresh(d, r.stopTable)

	// A call for each layer idles a GPU as long as the layer takes, and a CPU a tenth as long. So one program runs all
	// the steps, except where XLA would have to generate a CPU's code for every layer of a deep model.
	run := r.decodeAtOnce
	if d.Kind == plugin.CPU && !r.options.Kernels.IsTuned() && len(w.Layers) > mostUnrolled {
		run = r.decodeByLayer
	}
	tokens, measures := run(w, matrix, tables)

	sampled := make([]lm.Completion, len(active))
	for i, row := range active {
		c := &sampled[i]
		for at := i; at < len(tokens) && tokens[at] >= 0 && len(c.Tokens) < row.budget; at += rows {
			c.Tokens = append(c.Tokens, tokens[at])
			c.LogProbs = append(c.LogProbs, measures[at*r.measures()])
			if r.options.Entropies {
				c.Entropies = append(c.Entropies, measures[at*r.measures()+1])
			}
		}
	}
	return sampled
}

// measures counts the numbers that come with a token: its log-probability, and its entropy if that is asked for.
func (r *runner) measures() int {
	if r.options.Entropies {
		return 2
	}
	return 1
}

// decodeAtOnce runs steps until every row has stopped or spent its budget.
// It returns the tokens, −1 once a row has stopped, as [step, row], and their measures, as [step, row, measure].
func (r *runner) decodeAtOnce(w *transformer.Weights, matrix, tables *device.Buffer) (tokens []int32, measures []float32) {
	call := r.programs.Call("decode")
	first, pageTables := call.Read(matrix), call.Read(tables)
	embedder, drawer := w.ReadEmbedder(call), r.readDrawer(call, w)
	cache := call.UpdateAll(slices.Concat(r.state...))
	var layers []transformer.Layer
	for i := range w.Layers {
		layers = append(layers, w.ReadLayer(call, i))
	}
	results := call.Run(func(g *Graph) []*Node {
		const step, rows, tokens, measures, cached = 0, 1, 2, 3, 4
		table := []int{r.options.DecodeChunk, matrix.Shape.Dim(0)}
		noTokens := BroadcastToDims(Const(g, int32(-1)), table...)
		zeros := Zeros(g, shapes.Make(dtypes.Float32, table[0], table[1]*r.measures()))
		isAnyLive := func(s []*Node) *Node { return LogicalAny(batch{s[rows]}.isLive()) }
		advance := func(s []*Node) []*Node {
			b := batch{s[rows]}
			x, where := b.embed(embedder, pageTables.Node)
			x = overPages(layers, x, s[cached:], where)
			next, token, measured := drawer.draw(b, x)
			at := []*Node{s[step], Const(g, int32(0))}
			s[tokens] = DynamicUpdateSlice(s[tokens], InsertAxes(token, 0), at)
			s[measures] = DynamicUpdateSlice(s[measures], InsertAxes(measured, 0), at)
			s[step] = AddScalar(s[step], 1)
			s[rows] = next
			return s
		}
		initial := append([]*Node{Const(g, int32(0)), first.Node, noTokens, zeros}, cache.Nodes()...)
		final := device.While(initial, isAnyLive, advance)
		cache.Set(final[cached:])
		return []*Node{final[tokens], final[measures]}
	})
	defer device.Free(results...)
	return device.Download[int32](results[0]), device.Download[float32](results[1])
}

// overPages takes x through the layers. Their state lies end to end, and each entry is replaced by its new value.
func overPages(layers []transformer.Layer, x *Node, state []*Node, where arch.Rows) *Node {
	for _, layer := range layers {
		count := len(layer.Kind.State().ByToken) + len(layer.Kind.State().BySequence)
		y, newState := layer.Kind.OverPages(layer.Tensors(), x, state[:count], where)
		copy(state, newState)
		state = state[count:]
		x = y
	}
	return x
}

// decodeByLayer is decodeAtOnce with Go as the loop.
func (r *runner) decodeByLayer(w *transformer.Weights, matrix, tables *device.Buffer) (tokens []int32, measures []float32) {
	for isLive := true; isLive; {
		start := r.programs.Call("decode start")
		rows, pageTables, embedder := start.Read(matrix), start.Read(tables), w.ReadEmbedder(start)
		inputs := start.Run(func(*Graph) []*Node {
			x, where := batch{rows.Node}.embed(embedder, pageTables.Node)
			return []*Node{x, where.Rotations, where.Starts, where.Counts, where.Slots}
		})
		at := placement{rotations: inputs[1], tables: tables, starts: inputs[2], counts: inputs[3], slots: inputs[4]}
		r.throughLayers("decode", w, w.EveryLayer(), inputs[0], at)

		end := r.programs.Call("decode end")
		moved, x, drawer := end.Update(matrix), end.Read(inputs[0]), r.readDrawer(end, w)
		results := end.Run(func(*Graph) []*Node {
			next, token, measured := drawer.draw(batch{moved.Node}, x.Node)
			moved.Set(next)
			return []*Node{token, measured, LogicalAny(batch{next}.isLive())}
		})
		device.Free(inputs...)
		tokens = append(tokens, device.Take[int32](results[0])...)
		measures = append(measures, device.Take[float32](results[1])...)
		isLive = device.Take[bool](results[2])[0]
	}
	return tokens, measures
}

// A batch is the matrix of the rows' fields, in a graph.
type batch struct{ matrix *Node }

func (b batch) field(index int) *Node {
	return Reshape(Slice(b.matrix, AxisRange(), AxisElem(index)), -1)
}

func (b batch) isLive() *Node {
	return And(IsPositive(b.field(budgetField)), IsNonNegative(b.field(stopStateField)))
}

// ifLive gives x for the rows that are live, and a number for the rest.
func (b batch) ifLive(x *Node, otherwise int32) *Node {
	return Where(b.isLive(), x, Const(x.Graph(), otherwise))
}

// embed returns the input of the first layer, and where each row is in the cache. One that has stopped is padding.
func (b batch) embed(embedder transformer.Embedder, tables *Node) (x *Node, where arch.Rows) {
	positions := b.ifLive(b.field(positionField), 0)
	x, rotations := embedder.Embed(b.field(tokenField), positions)
	pages := ops.Pages{Tables: tables, Starts: positions, Counts: ConvertDType(b.isLive(), dtypes.Int32)}
	return x, arch.Rows{Rotations: rotations, Pages: pages, Slots: b.field(slotField)}
}

// A drawer is all that comes after the last layer, as the arguments of a call.
type drawer struct {
	w                     *transformer.Weights
	stopTable, norm, head *device.Input
	givesEntropies        bool
}

func (r *runner) readDrawer(call *device.Call, w *transformer.Weights) drawer {
	return drawer{
		w: w, stopTable: call.Read(r.stopTable), norm: call.Read(w.Norm.Buffers[0]), head: call.Read(w.Head.Buffers[0]),
		givesEntropies: r.options.Entropies,
	}
}

// draw samples from the last layer's output, and moves each row on.
func (d drawer) draw(b batch, x *Node) (matrix, token, measures *Node) {
	logits := ops.Logits(arch.Norm(d.w.Config, x, d.norm.Node), d.head.Node, d.w.Tokens)
	temperatures, seeds := Bitcast(b.field(temperatureField), dtypes.Float32), Slice(b.matrix, AxisRange(), AxisRange(seedField))
	token, measures = kernels.Sample(logits, temperatures, seeds, b.field(positionField))
	if d.givesEntropies {
		divisors := Where(IsPositive(temperatures), temperatures, OnesLike(temperatures))
		_, entropy := ops.LogProbs(Div(logits, InsertAxes(divisors, -1)), token, Const(x.Graph(), float32(1)))
		measures = Reshape(Stack([]*Node{measures, entropy}, 1), -1)
	}

	columns := make([]*Node, fields)
	for i := range columns {
		columns[i] = b.field(i)
	}
	columns[tokenField] = token
	columns[positionField] = AddScalar(columns[positionField], 1)
	columns[stopStateField] = ConvertDType(Gather(d.stopTable.Node, Stack([]*Node{columns[stopStateField], token}, 1)), dtypes.Int32)
	columns[budgetField] = b.ifLive(AddScalar(columns[budgetField], -1), 0)
	return Stack(columns, 1), b.ifLive(token, -1), measures
}
