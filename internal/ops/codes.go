package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// Codes are vectors with 2 bits a dimension, in tiles of rows.
type Codes struct {
	// Packed is [tiles, rows, width/4], in uint8. Byte j holds the dimensions j, j + width/4 and so on, from its lowest bits up.
	Packed *Node
	// Factors is [tiles, 2, rows]: what each row's product is multiplied by, and then what is added.
	Factors *Node
}

// WholeQueries are queries that have been rounded to whole numbers. Their products with codes are exact in any order,
// so a query's result does not depend on its batch.
type WholeQueries struct {
	Values *Node // [queries, width], in int8, and none of them −128
	Scales *Node // [queries, 2]: what each product is multiplied by, after the second number has been taken from it
}

// What the sizes of a scan must be multiples of.
const (
	CodeWidthUnit = 16
	CodeBinUnit   = 32
	CodeQueryUnit = 4
)

// CodePeaks scores every row against every query, and deals a tile's rows into bins in turn. It returns each bin's best score,
// and which of the bin's rows first has it. Both are [queries, tiles, bins].
func CodePeaks(codes Codes, queries WholeQueries, bins int) (peaks, places *Node) {
	packed, count := codes.Packed.Shape(), queries.Values.Shape().Dim(0)
	tiles, rows, width := packed.Dim(0), packed.Dim(1), 4*packed.Dim(2)
	inputs := []*Node{codes.Packed, codes.Factors, queries.Values, queries.Scales}
	fits := width%CodeWidthUnit == 0 && bins%CodeBinUnit == 0 && count%CodeQueryUnit == 0 && rows%bins == 0 &&
		codes.Factors.Shape().Equal(floats(tiles, 2, rows)) && queries.Scales.Shape().Equal(floats(count, 2)) &&
		queries.Values.Shape().Equal(shapes.Make(dtypes.Int8, count, width))
	if !fits {
		panic(misfit("a scan", inputs...))
	}
	results := []shapes.Shape{floats(count, tiles, bins), shapes.Make(dtypes.Int32, count, tiles, bins)}
	g := codes.Packed.Graph()
	if isTuned(codes.Packed) {
		found := device.Tuned{Name: "code_peaks", Inputs: inputs, Results: results}.Build()
		return found[0], found[1]
	}
	found := inGroups(tiles, 1, []*Node{Zeros(g, results[0]), Zeros(g, results[1])}, func(tile *Node, _ int, found []*Node) []*Node {
		scores := queries.score(Squeeze(window(codes.Packed, 0, tile, 1), 0), Squeeze(window(codes.Factors, 0, tile, 1), 0))
		inBins := Reshape(scores, count, 1, -1, bins)
		return []*Node{place(found[0], 1, tile, ReduceMax(inBins, 2)), place(found[1], 1, tile, ArgMax(inBins, 2, dtypes.Int32))}
	})
	return found[0], found[1]
}

// score returns [queries, rows] for one tile.
func (q WholeQueries) score(packed, factors *Node) *Node {
	exact := dtypes.BFloat16 // which holds every whole number up to 256
	if device.IsCPU(packed.Graph()) {
		exact = dtypes.Float32
	}
	var quarters []*Node
	for quarter := range 4 {
		quarters = append(quarters, BitwiseAnd(BitwiseShiftRightLogicalScalar(packed, 2*quarter), Const(packed.Graph(), uint8(3))))
	}
	totals := product(ConvertDType(q.Values, exact), 1, ConvertDType(Concatenate(quarters, 1), exact), 1, dtypes.Float32)
	ofQueries, ofRows := Split(q.Scales, 1, 2), Split(factors, 0, 2)
	return Add(Mul(Mul(Sub(totals, ofQueries[1]), ofQueries[0]), ofRows[0]), ofRows[1])
}
