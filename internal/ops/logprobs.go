package ops

import (
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// LogProbs returns the log-probability of each row's token, and each row's entropy, at a temperature, which is a scalar.
func LogProbs(logits, tokens, temperature *Node) (logProbs, entropy *Node) {
	if isTuned(logits) {
		return tunedLogProbs(logits, tokens, temperature)
	}
	logits = Div(logits, temperature)
	shifted := Sub(logits, StopGradient(ReduceAndKeep(logits, ReduceMax, -1)))
	weights := Exp(shifted)
	mass := ReduceSum(weights, -1)
	isToken := Equal(Columns(logits), InsertAxes(tokens, -1))
	chosen := ReduceSum(Where(isToken, shifted, ZerosLike(shifted)), -1)
	return Sub(chosen, Log(mass)), Sub(Log(mass), Div(ReduceSum(Mul(weights, shifted), -1), mass))
}

func tunedLogProbs(logits, tokens, temperature *Node) (logProbs, entropy *Node) {
	perRow := floats(logits.Shape().Dim(0))
	if tokens.Shape().Size() != perRow.Size() {
		panic(misfit("log-probabilities", logits, tokens))
	}
	results := device.Tuned{
		Name: "log_probs", Inputs: []*Node{logits, tokens, temperature}, Results: []shapes.Shape{perRow, perRow, perRow},
	}.Build()
	entropy, logMass := results[1], results[2]
	// The two are stacked, so that one pass gives the gradient of both.
	unstack := func(both *Node) (first, second *Node) {
		halves := Split(both, 0, 2)
		return Reshape(halves[0], -1), Reshape(halves[1], -1)
	}
	backward := device.Tuned{
		Name: "log_probs_backward", Inputs: []*Node{logits, tokens, temperature, entropy, logMass},
		Results: []shapes.Shape{logits.Shape()}, InPlace: map[int]int{0: 0},
	}
	return unstack(device.WithGradient(Stack(results[:2], 0), []*Node{logits}, func(d *Node) []*Node {
		call := backward
		dLogProbs, dEntropy := unstack(d)
		call.Inputs = append(call.Inputs, dLogProbs, dEntropy)
		return call.Build()
	}))
}

// BinMasses takes logits in bins, [rows, bins, size], and each row's temperature. For each bin it returns the largest
// logit over the temperature, and the logarithm of the sum of the exponentials of all those.
func BinMasses(binned, temperatures *Node) (peaks, logMasses *Node) {
	if isTuned(binned) {
		perBin := floats(binned.Shape().Dim(0), binned.Shape().Dim(1))
		results := device.Tuned{Name: "bin_masses", Inputs: []*Node{binned, temperatures}, Results: []shapes.Shape{perBin, perBin}}.Build()
		return results[0], results[1]
	}
	binned = Div(binned, InsertAxes(temperatures, -1, -1))
	peaks = ReduceMax(binned, 2)
	return peaks, Add(peaks, Log(ReduceSum(Exp(Sub(binned, InsertAxes(peaks, -1))), 2)))
}
