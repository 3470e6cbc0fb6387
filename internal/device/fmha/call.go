package fmha

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An Array is an operand or a result.
type Array struct {
	Index   int    `json:"-"` // among the operands, or among the results
	Type    string `json:"type"`
	Dims    []int  `json:"dims"`
	Strides []int  `json:"strides"` // in numbers
}

// A Call is an attention graph, as XLA hands it to cuDNN. The axes of queries, keys, values, the output and their gradients
// are rows (or pages), heads, tokens and the head's size. An array that the call lacks is nil.
type Call struct {
	Scale    float64 `json:"scale"`
	IsCausal bool    `json:"is_causal"`

	Q            *Array `json:"q"`
	K            *Array `json:"k"`
	V            *Array `json:"v"`
	Bias         *Array `json:"bias,omitempty"`
	QueryLengths *Array `json:"query_lengths,omitempty"`
	KeyLengths   *Array `json:"key_lengths,omitempty"`
	KeyPages     *Array `json:"key_pages,omitempty"`
	ValuePages   *Array `json:"value_pages,omitempty"`

	// These are results of a forward call, and operands of a backward one.
	Out   *Array `json:"out"`
	Stats *Array `json:"stats,omitempty"`

	DOut *Array `json:"d_out,omitempty"`
	DQ   *Array `json:"d_q,omitempty"`
	DK   *Array `json:"d_k,omitempty"`
	DV   *Array `json:"d_v,omitempty"`
}

// IsBackward tells a backward call from a forward one.
func (c Call) IsBackward() bool { return c.DOut != nil }

// config is what XLA reads of its CudnnfMHABackendConfig.
type config struct {
	Scale        float64 `json:"fmha_scale"`
	Mask         string  `json:"mask_type"`
	IsPaged      bool    `json:"is_paged_attention"`
	Dropout      float64 `json:"dropout_rate"`
	Segments     int     `json:"max_seg_per_batch"`
	Window       int     `json:"sliding_window_length"`
	Intermediate struct {
		Dimensions []int
	} `json:"intermediate_tensor_shape"`

	// Each product is named for what it gives.
	Scores   product `json:"bmm1_dot_dimension_numbers"`
	Out      product `json:"bmm2_dot_dimension_numbers"`
	DK       product `json:"bmm1_grad_gemm1_dot_dimension_numbers"`
	DQ       product `json:"bmm1_grad_gemm2_dot_dimension_numbers"`
	DV       product `json:"bmm2_grad_gemm1_dot_dimension_numbers"`
	DWeights product `json:"bmm2_grad_gemm2_dot_dimension_numbers"`
}

type product struct {
	Left       []int `json:"lhs_contracting_dimensions"`
	Right      []int `json:"rhs_contracting_dimensions"`
	LeftBatch  []int `json:"lhs_batch_dimensions"`
	RightBatch []int `json:"rhs_batch_dimensions"`
}

// A list hands out a call's operands or results in order.
type list struct {
	arrays []Array
	taken  int
}

func (l *list) next() *Array {
	l.taken++
	if l.taken > len(l.arrays) {
		return &Array{} // and the count is found wrong
	}
	return &l.arrays[l.taken-1]
}

// bind follows XLA's cudnn_custom_call_compiler.cc, and the order in which its thunk passes the buffers.
func bind(form string, c config, operands, results []Array) (Call, error) {
	form, isBackward := strings.CutSuffix(form, "Backward")
	switch {
	case form != "Softmax" && form != "ScaleBiasSoftmax":
		return Call{}, errors.New("the form is unknown")
	case !slices.Contains([]string{"NO_MASK", "PADDING", "CAUSAL", "PADDING_CAUSAL"}, c.Mask):
		return Call{}, fmt.Errorf("the mask %q is unknown", c.Mask)
	case c.Dropout != 0 || c.Segments > 1 || c.Window != 0:
		return Call{}, errors.New("dropout, segments and windows are not followed here")
	}
	in, out := &list{arrays: operands}, &list{arrays: results}
	call := Call{Scale: c.Scale, IsCausal: strings.HasSuffix(c.Mask, "CAUSAL"), Q: in.next(), K: in.next(), V: in.next()}
	if isBackward {
		call.Stats, call.DOut = in.next(), in.next()
	}
	if form == "ScaleBiasSoftmax" {
		call.Bias = in.next()
	}
	if isBackward {
		call.Out = in.next()
		call.DQ, call.DK, call.DV = out.next(), out.next(), out.next()
	} else {
		call.Out = out.next()
	}
	if !isBackward && len(results) == 3 {
		call.Stats = out.next()
	}
	if strings.HasPrefix(c.Mask, "PADDING") {
		call.QueryLengths, call.KeyLengths = in.next(), in.next()
	}
	if c.IsPaged {
		call.KeyPages, call.ValuePages = in.next(), in.next()
	}
	out.next() // the workspace
	if in.taken != len(operands) || out.taken != len(results) {
		return Call{}, fmt.Errorf("it has %d operands and %d results, where XLA expects %d and %d",
			len(operands), len(results), in.taken, out.taken)
	}
	if err := call.orient(c); err != nil {
		return Call{}, err
	}
	return call, call.check(c)
}

// orient orders each operand's axes by the product that reads it. A result has cuDNN's order already.
func (call Call) orient(c config) error {
	if !call.IsBackward() {
		return errors.Join(
			call.Q.orient(c.Scores.LeftBatch, c.Scores.Left, false),
			call.K.orient(c.Scores.RightBatch, c.Scores.Right, false),
			call.V.orient(c.Out.RightBatch, c.Out.Right, true),
		)
	}
	err := errors.Join(
		call.Q.orient(c.DK.RightBatch, c.DK.Right, true),
		call.K.orient(c.DQ.RightBatch, c.DQ.Right, true),
		call.V.orient(c.DWeights.RightBatch, c.DWeights.Right, false),
		call.DOut.orient(c.DV.RightBatch, c.DV.Right, true),
	)
	// XLA does not look at the output's own shape.
	call.Out.Dims, call.Out.Strides = call.DOut.Dims, call.DOut.Strides
	return err
}

// orient takes the product's batch axes, and the axis that it contracts: that of the tokens, or else that of the head's size.
func (a *Array) orient(batch, contracted []int, overTokens bool) error {
	named := slices.Concat(batch, contracted)
	free := slices.DeleteFunc([]int{0, 1, 2, 3}, func(axis int) bool { return slices.Contains(named, axis) })
	if len(a.Dims) != 4 || len(batch) != 2 || len(contracted) != 1 || len(free) != 1 {
		return fmt.Errorf("operand %d, of shape %v, does not fit its dimension numbers", a.Index, a.Dims)
	}
	order := slices.Concat(batch, free, contracted)
	if overTokens {
		order = slices.Concat(batch, contracted, free)
	}
	var dims, strides []int
	for _, axis := range order {
		dims = append(dims, a.Dims[axis])
		strides = append(strides, a.Strides[axis])
	}
	a.Dims, a.Strides = dims, strides
	return nil
}

// check refuses arrays that do not belong together, which cuDNN would read out of bounds.
func (call Call) check(c config) (err error) {
	rows, heads, queries, keys := call.Q.Dims[0], call.Q.Dims[1], call.Q.Dims[2], call.K.Dims[2]
	want := func(name string, a *Array, dtype string, dims ...int) {
		if a != nil && (a.Type != dtype || !slices.Equal(a.Dims, dims)) {
			err = errors.Join(err, fmt.Errorf("%s is %s%v, and should be %s%v", name, a.Type, a.Dims, dtype, dims))
		}
	}
	holders := rows
	if call.KeyPages != nil {
		holders = call.K.Dims[0]
		width := call.KeyPages.Size() / rows
		want("the table of keys", call.KeyPages, "i32", rows, 1, width, 1)
		want("the table of values", call.ValuePages, "i32", rows, 1, width, 1)
	}
	for name, a := range map[string]*Array{"q": call.Q, "the output": call.Out, "its gradient": call.DOut, "dQ": call.DQ} {
		want(name, a, "bf16", call.Q.Dims...)
	}
	for name, a := range map[string]*Array{"k": call.K, "v": call.V, "dK": call.DK, "dV": call.DV} {
		want(name, a, "bf16", holders, call.K.Dims[1], keys, call.Q.Dims[3])
	}
	want("the bias", call.Bias, "bf16", rows, 1, queries, keys)
	want("the statistics", call.Stats, "f32", rows, heads, queries)
	want("the lengths of queries", call.QueryLengths, "i32", rows)
	want("the lengths of keys", call.KeyLengths, "i32", rows)
	want("the config's scores", &Array{Dims: c.Intermediate.Dimensions}, "", rows, heads, queries, keys)
	return err
}

// Size counts the array's numbers.
func (a *Array) Size() int {
	size := 1
	for _, dim := range a.Dims {
		size *= dim
	}
	return size
}
