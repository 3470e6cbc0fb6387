package main

import (
	"fmt"
	"io"
	"path/filepath"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/ops"
	"github.com/forage/forage/model/internal/checkpoint"
)

// recordCalls saves small operands and results of each of cuDNN's calls. With those of a real card,
// the reference that stands in for cuDNN can be held to it.
func (c *check) recordCalls() error {
	const rows, tokens, heads, kvHeads, dim, page = 2, 128, 4, 2, 16, 64
	s := c.stopwatch()
	names := []string{"q", "k", "v", "d_out", "bias", "lengths", "tables"}
	arrays := []*device.Buffer{
		s.Noise(s.DType, rows, tokens, heads, dim), s.Noise(s.DType, rows, tokens, kvHeads, dim),
		s.Noise(s.DType, rows*tokens+1, kvHeads, dim), s.Noise(s.DType, rows*tokens+1, heads, dim), // these two are cut, to differ
		s.Noise(s.DType, rows, 1, tokens, tokens),
		device.Upload(c.first, []int32{128, 77}), device.Upload(c.first, []int32{3, 0, 2, 1}, rows, 2),
	}
	defer device.Free(arrays...)

	call := s.Programs.Call("cuDNN's calls")
	inputs := call.ReadAll(arrays)
	results := call.Run(func(*Graph) (all []*Node) {
		var cuDNN device.CuDNN
		x := inputs.Nodes()
		q, k, bias, lengths, tables := x[0], x[1], x[4], x[5], x[6]
		v, dOut := ReshapeWithShape(Slice(x[2], AxisRange(1)), k.Shape()), ReshapeWithShape(Slice(x[3], AxisRange(1)), q.Shape())
		all = []*Node{q, k, v, dOut, bias, lengths, tables}
		add := func(form string, nodes ...*Node) {
			for i, node := range nodes {
				names = append(names, fmt.Sprint(form, ".", i))
				all = append(all, node)
			}
		}
		out, logMass := cuDNN.Forward(q, k, v, bias, lengths)
		dQ, dK, dV := cuDNN.Backward(q, k, v, bias, lengths, out, logMass, dOut)
		add("bias", out, logMass, dQ, dK, dV)
		out, logMass = cuDNN.ForwardRows(q, k, v, lengths)
		dQ, dK, dV = cuDNN.BackwardRows(q, k, v, lengths, out, logMass, dOut)
		add("rows", out, logMass, dQ, dK, dV)
		out, logMass = cuDNN.ForwardCausal(q, k, v, lengths)
		add("causal", out, logMass)
		keys, values := Reshape(k, -1, page, kvHeads, dim), Reshape(v, -1, page, kvHeads, dim)
		out, logMass = cuDNN.ForwardPaged(q, keys, values, tables, lengths)
		add("paged", out, logMass, cuDNN.InferPaged(Slice(q, AxisRange(), AxisElem(0)), keys, values, tables, lengths))
		for i := range all {
			all[i] = ops.Widen(all[i])
		}
		return all
	})
	defer device.Free(results...)
	path := filepath.Join(c.report, "cudnn.safetensors")
	fmt.Printf("%d arrays are in %s.\n", len(results), filepath.Base(path))
	return save(path, c.device.Name(), names, results)
}

func save(path, card string, names []string, arrays []*device.Buffer) error {
	var specs []checkpoint.Spec
	for i, array := range arrays {
		specs = append(specs, checkpoint.Spec{Name: names[i], Dims: array.Shape.Dimensions})
	}
	return checkpoint.WriteTensors(path, specs, dtypes.Float32, map[string]string{"card": card}, func(file io.Writer) error {
		for _, array := range arrays {
			if _, err := file.Write(device.Download[byte](array)); err != nil {
				return err
			}
		}
		return nil
	})
}
