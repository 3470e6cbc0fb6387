package kernels

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// Logits projects states [rows, width] through head [vocabulary, width], into float32.
// Rows of the head from tokens on are padding that no tokenizer can decode, and get no probability.
func Logits(states, head *Node, tokens int) *Node {
	return hidePadding(linear(states, head, dtypes.Float32), tokens)
}

func hidePadding(logits *Node, tokens int) *Node {
	if tokens == logits.Shape().Dim(1) {
		return logits
	}
	g := logits.Graph()
	return Where(LessThan(columns(logits), Const(g, int32(tokens))), logits, Const(g, float32(hidden)))
}

// logitsBackward turns the gradient of Logits into those of its states and head, in
// float32. Automatic differentiation would widen the head itself to float32.
func logitsBackward(dLogits, states, head *Node) (dStates, dHead *Node) {
	dLogits, states = ConvertDType(dLogits, head.DType()), ConvertDType(states, head.DType())
	return product(dLogits, 1, head, 0, dtypes.Float32), product(dLogits, 0, states, 0, dtypes.Float32)
}

// LogProbs returns the log-probability of each row's token, and each row's entropy.
func LogProbs(logits, tokens *Node) (logProbs, entropy *Node) {
	shifted := Sub(logits, StopGradient(ReduceAndKeep(logits, ReduceMax, -1)))
	weights := Exp(shifted)
	mass := ReduceSum(weights, -1)
	isToken := Equal(columns(logits), InsertAxes(tokens, -1))
	chosen := ReduceSum(Where(isToken, shifted, ZerosLike(shifted)), -1)
	return Sub(chosen, Log(mass)), Sub(Log(mass), Div(ReduceSum(Mul(weights, shifted), -1), mass))
}

// columns numbers the columns of a matrix.
func columns(matrix *Node) *Node {
	return Iota(matrix.Graph(), shapes.Make(dtypes.Int32, matrix.Shape().Dimensions...), 1)
}
