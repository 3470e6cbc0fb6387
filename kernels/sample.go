package kernels

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
)

// bin is how many tokens are first drawn as one.
const bin = 128

// Sample draws a token for each row of logits, and returns its log-probability. It draws a
// bin of tokens by their total probability, then a token of that bin, both by the Gumbel-max
// rule: that is exact, and needs noise for a hundredth of the vocabulary. The noise is a hash
// of the row's seed and position, so a draw does not depend on the rest of the batch.
// A temperature of 0 takes the likeliest token and scores it at temperature 1.
//
// temperatures and positions are [rows]; seeds is [rows, 2], two halves of 64 bits.
func Sample(logits, temperatures, seeds, positions *Node) (tokens, logProbs *Node) {
	g, rows := logits.Graph(), logits.Shape().Dim(0)
	isRandom := GreaterThan(temperatures, ZerosLike(temperatures))
	temperatures = Where(isRandom, temperatures, OnesLike(temperatures))
	if over := logits.Shape().Dim(1) % bin; over > 0 {
		logits = GrowRight(logits, 1, bin-over, ops.Hidden)
	}
	binned := Reshape(logits, rows, -1, bin)
	peaks, masses := ops.BinMasses(binned, temperatures)

	row := Iota(g, shapes.Make(dtypes.Int32, rows), 0)
	draw := func(round int, logWeights, greedy *Node) *Node {
		noise := gumbel(logWeights, seeds, AddScalar(MulScalar(positions, 2), round))
		return ArgMax(Where(isRandom, Add(logWeights, noise), greedy), 1, dtypes.Int32)
	}
	bins := draw(0, masses, peaks)
	candidates := Div(Gather(binned, Stack([]*Node{row, bins}, 1)), InsertAxes(temperatures, -1))
	offsets := draw(1, candidates, candidates)

	peak := ReduceMax(peaks, 1)
	logTotal := Log(ReduceSum(Exp(Sub(masses, InsertAxes(peak, -1))), 1))
	return Add(MulScalar(bins, bin), offsets), Sub(Sub(Gather(candidates, Stack([]*Node{row, offsets}, 1)), peak), logTotal)
}

// gumbel returns noise shaped like a matrix, from each row's seed and counter.
func gumbel(like, seeds, counters *Node) *Node {
	halves := Split(Bitcast(seeds, dtypes.Uint32), 1, 2)
	first := scramble(BitwiseXor(halves[0], scramble(InsertAxes(Bitcast(counters, dtypes.Uint32), -1))))
	// The offset keeps second unrelated to what any column makes of first: they would cancel.
	second := scramble(BitwiseXor(halves[1], scramble(AddScalar(first, 0x9e3779b9))))
	bits := scramble(BitwiseXor(scramble(Add(Bitcast(ops.Columns(like), dtypes.Uint32), first)), second))

	// Small values of uniform make the winners, and there float32 resolves all 32 bits.
	uniform := MinScalar(MulScalar(AddScalar(ops.Widen(bits), 0.5), 0x1p-32), 1-0x1p-24)
	return Neg(Log(Neg(Log1p(Neg(uniform)))))
}

// scramble is MurmurHash3's finaliser: each bit of x flips each bit of the result half the time.
func scramble(x *Node) *Node {
	fold := func(x *Node, shift int) *Node { return BitwiseXor(x, BitwiseShiftRightLogicalScalar(x, shift)) }
	x = Mul(fold(x, 16), Const(x.Graph(), uint32(0x85ebca6b)))
	x = Mul(fold(x, 13), Const(x.Graph(), uint32(0xc2b2ae35)))
	return fold(x, 16)
}
