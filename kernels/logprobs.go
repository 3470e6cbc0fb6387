package kernels

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// Logits projects states [rows, width] through head [vocabulary, width], into float32.
// Rows of the head from tokens on are padding that no tokenizer can decode, and get no probability.
func Logits(states, head *Node, tokens int) *Node {
	logits := wideProduct(ConvertDType(states, head.DType()), 1, head, 1)
	if tokens == head.Shape().Dim(0) {
		return logits
	}
	g := logits.Graph()
	return Where(LessThan(tokenIDs(logits), Const(g, int32(tokens))), logits, Const(g, float32(hidden)))
}

// LogitsBackward turns the gradient of Logits into those of its states and head, in
// float32. Automatic differentiation would widen the head itself to float32.
func LogitsBackward(dLogits, states, head *Node) (dStates, dHead *Node) {
	dLogits, states = ConvertDType(dLogits, head.DType()), ConvertDType(states, head.DType())
	return wideProduct(dLogits, 1, head, 0), wideProduct(dLogits, 0, states, 0)
}

// wideProduct contracts an axis of each matrix, and does not round the float32 sums.
func wideProduct(a *Node, aAxis int, b *Node, bAxis int) *Node {
	return Dot(a, b).WithOutputDType(dtypes.Float32).General([]int{aAxis}, nil, []int{bAxis}, nil)
}

// LogProbs returns the log-probability of each row's token, and each row's entropy.
func LogProbs(logits, tokens *Node) (logProbs, entropy *Node) {
	shifted := Sub(logits, StopGradient(ReduceAndKeep(logits, ReduceMax, -1)))
	weights := Exp(shifted)
	mass := ReduceSum(weights, -1)
	isToken := Equal(tokenIDs(logits), InsertAxes(tokens, -1))
	chosen := ReduceSum(Where(isToken, shifted, ZerosLike(shifted)), -1)
	return Sub(chosen, Log(mass)), Sub(Log(mass), Div(ReduceSum(Mul(weights, shifted), -1), mass))
}

func tokenIDs(logits *Node) *Node {
	return Iota(logits.Graph(), shapes.Make(dtypes.Int32, logits.Shape().Dimensions...), 1)
}
