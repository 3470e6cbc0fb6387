package device

import (
	"encoding/json"
	"math"
	"slices"
	"strings"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/go-xla/stablehlo"
	xlashapes "github.com/gomlx/go-xla/types/shapes"
	"github.com/gomlx/gomlx/core/graph"
)

// CuDNN calls cuDNN's flash attention, in forms that every GPU from Ampere on has. go-xla's
// own call takes only square shapes, repeats KV heads and falls back silently.
//
// q is [rows, queries, heads, dim] and k and v are [rows, keys, KV heads, dim], in bfloat16.
// lengths is [rows]: no later key is read. bias is [rows, 1, queries, keys].
type CuDNN struct{}

// CuDNNTakes reports whether cuDNN has attention of this type and head size. Only on Hopper has it a gradient for heads of 256.
func CuDNNTakes(dtype dtypes.DType, dim int, isHopper bool) bool {
	return dtype == dtypes.BFloat16 && (dim <= 128 && dim%8 == 0 || dim == 256 && isHopper)
}

// Infer attends to every key within the lengths.
func (CuDNN) Infer(q, k, v, lengths *graph.Node) *graph.Node {
	return fmha{form: "Softmax", operands: []*graph.Node{q, k, v}, lengths: lengths}.call(1)[0]
}

// InferPaged is Infer for keys and values in pages, [pages, page, KV heads, dim], whose size is a power of two.
// tables is [rows, pages of a row].
func (CuDNN) InferPaged(q, keys, values, tables, lengths *graph.Node) *graph.Node {
	return fmha{form: "Softmax", operands: []*graph.Node{q, keys, values}, lengths: lengths, tables: tables}.call(1)[0]
}

// ForwardPaged is InferPaged that also returns what Forward does.
func (CuDNN) ForwardPaged(q, keys, values, tables, lengths *graph.Node) (out, logMass *graph.Node) {
	return fmha{form: "Softmax", operands: []*graph.Node{q, keys, values}, lengths: lengths, tables: tables}.forward()
}

// ForwardCausal is Forward with no bias, for as many keys as queries, each of which sees the keys up to its own.
func (CuDNN) ForwardCausal(q, k, v, lengths *graph.Node) (out, logMass *graph.Node) {
	return fmha{form: "Softmax", operands: []*graph.Node{q, k, v}, lengths: lengths, isCausal: true}.forward()
}

// Forward adds a bias to the scores. It also returns the logarithm of each softmax's
// denominator: [rows, heads, queries], in float32.
func (CuDNN) Forward(q, k, v, bias, lengths *graph.Node) (out, logMass *graph.Node) {
	return fmha{form: "ScaleBiasSoftmax", operands: []*graph.Node{q, k, v, bias}, lengths: lengths}.forward()
}

// Backward gives the gradients of Forward. Those of keys beyond the lengths are undefined.
func (CuDNN) Backward(q, k, v, bias, lengths, out, logMass, dOut *graph.Node) (dQ, dK, dV *graph.Node) {
	operands := []*graph.Node{q, k, v, logMass, dOut, bias, out}
	results := fmha{form: "ScaleBiasSoftmaxBackward", operands: operands, lengths: lengths}.call(3)
	return results[0], results[1], results[2]
}

// ForwardRows is ForwardCausal that passes over the queries beyond the lengths too. Their results are undefined.
func (CuDNN) ForwardRows(q, k, v, lengths *graph.Node) (out, logMass *graph.Node) {
	return fmha{form: "Softmax", operands: []*graph.Node{q, k, v}, lengths: lengths, queryLengths: lengths, isCausal: true}.forward()
}

// BackwardRows gives the gradients of ForwardRows. Those beyond the lengths are undefined.
func (CuDNN) BackwardRows(q, k, v, lengths, out, logMass, dOut *graph.Node) (dQ, dK, dV *graph.Node) {
	operands := []*graph.Node{q, k, v, logMass, dOut, out}
	results := fmha{form: "SoftmaxBackward", operands: operands, lengths: lengths, queryLengths: lengths, isCausal: true}.call(3)
	return results[0], results[1], results[2]
}

// BackwardWorkspace is the most memory that cuDNN asks for on any card, in bytes, beside the operands of a backward call.
// A forward call needs under 1 MiB. make cuda-compile holds this to cuDNN's own figures.
func BackwardWorkspace(rows, queries, keys, heads, dim int64, isDeterministic bool) int64 {
	byHead := 4 * rows * heads * keys * dim // the gradients of keys and values, before a group's are summed
	if isDeterministic {
		return byHead + 2*rows*heads*queries*keys // the gradient of every score
	}
	return byHead + 8*rows*heads*queries*dim // that of the queries, of which an H100 needs half
}

// An fmha is one call, by XLA's name for it. Its operands start with q, k and v.
type fmha struct {
	form            string
	operands        []*graph.Node
	lengths, tables *graph.Node
	queryLengths    *graph.Node // nil if every query counts
	isCausal        bool
}

func (f fmha) forward() (out, logMass *graph.Node) {
	shape := f.operands[0].Shape()
	results := f.call(1, xlashapes.Make(dtypes.Float32, shape.Dim(0), shape.Dim(2), shape.Dim(1)))
	return results[0], results[1]
}

// call's first results are shaped like its first operands, and the rest as given.
func (f fmha) call(alike int, more ...xlashapes.Shape) []*graph.Node {
	q := f.operands[0]
	if f.queryLengths == nil {
		f.queryLengths = graph.BroadcastToShape(graph.Const(q.Graph(), int32(q.Shape().Dim(1))), f.lengths.Shape())
	}
	operands := append(slices.Clip(f.operands), f.queryLengths, f.lengths)
	if f.tables != nil {
		table := graph.InsertAxes(f.tables, 1, -1)
		operands = append(operands, table, table) // of the keys, and of the values
	}

	// XLA wants these declared with the heads first. Their layout makes the transpose back free.
	var results []xlashapes.Shape
	layouts := make([][]int, alike+len(more)+1)
	for i, x := range operands[:alike] {
		shape := x.Shape()
		results = append(results, xlashapes.Make(shape.DType, shape.Dim(0), shape.Dim(2), shape.Dim(1), shape.Dim(3)))
		layouts[i] = []int{3, 1, 2, 0}
	}
	workspace := xlashapes.Make(dtypes.Uint8, 0) // XLA sets its size
	values := must(stablehlo.CustomCallV2("__cudnn$fmha"+f.form, f.config(),
		valuesOf(operands), make([][]int, len(operands)), append(append(results, more...), workspace), layouts))

	nodes := make([]*graph.Node, alike+len(more))
	for i := range nodes {
		nodes[i] = nodeOf(q.Graph(), values[i])
		if i < alike {
			nodes[i] = graph.Transpose(nodes[i], 1, 2)
		}
	}
	return nodes
}

// A product tells XLA where the sequence and the heads lie in two operands.
type product struct {
	Left       [1]int `json:"lhs_contracting_dimensions"`
	Right      [1]int `json:"rhs_contracting_dimensions"`
	LeftBatch  [2]int `json:"lhs_batch_dimensions"`
	RightBatch [2]int `json:"rhs_batch_dimensions"`
}

var (
	overDim     = product{[1]int{3}, [1]int{3}, [2]int{0, 2}, [2]int{0, 2}}
	overKeys    = product{[1]int{3}, [1]int{1}, [2]int{0, 1}, [2]int{0, 2}}
	overQueries = product{[1]int{2}, [1]int{1}, [2]int{0, 1}, [2]int{0, 2}}

	forwardProducts  = map[string]product{"bmm1": overDim, "bmm2": overKeys}
	backwardProducts = map[string]product{
		"bmm1_grad_gemm1": overQueries, "bmm1_grad_gemm2": overKeys,
		"bmm2_grad_gemm1": overQueries, "bmm2_grad_gemm2": overDim,
	}
)

// config is XLA's CudnnfMHABackendConfig.
func (f fmha) config() string {
	type object = map[string]any
	shape, k := f.operands[0].Shape(), f.operands[1]
	config := object{
		"algorithm": object{
			"math_type":         "TENSOR_OP_MATH",
			"tuning_knobs":      object{"17": 1, "24": 0},
			"is_cudnn_frontend": true,
			"workspace_size":    0,
		},
		"fmha_scale": 1 / math.Sqrt(float64(shape.Dim(3))),
		"intermediate_tensor_shape": object{
			"element_type":         "BF16",
			"dimensions":           []int{shape.Dim(0), shape.Dim(2), shape.Dim(1), k.Shape().Dim(1)},
			"layout":               object{"minor_to_major": []int{3, 2, 1, 0}},
			"is_dynamic_dimension": make([]bool, 4),
		},
		"is_flash_attention": true, "mask_type": "PADDING", "dropout_rate": 0, "seed": 0, "max_seg_per_batch": 1,
	}
	if f.isCausal {
		config["mask_type"] = "PADDING_CAUSAL"
	}
	if f.tables != nil {
		config["is_paged_attention"] = true
	}
	products := forwardProducts
	if strings.HasSuffix(f.form, "Backward") {
		products = backwardProducts
	}
	for name, p := range products {
		config[name+"_dot_dimension_numbers"] = p
	}
	return string(must(json.Marshal(object{"cudnn_fmha_backend_config": config})))
}
