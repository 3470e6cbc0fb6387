package kernels

import (
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
)

// Sample draws a token for each row of logits by the Gumbel-max rule, and returns its
// log-probability. The noise is a hash of the row's seed, its position and the token, so
// a draw does not depend on the rest of the batch. A temperature of 0 takes the likeliest
// token and scores it at temperature 1.
//
// temperatures and positions are [rows]; seeds is [rows, 2], two halves of 64 bits.
func Sample(logits, temperatures, seeds, positions *Node) (tokens, logProbs *Node) {
	isRandom := GreaterThan(temperatures, ZerosLike(temperatures))
	logits = Div(logits, InsertAxes(Where(isRandom, temperatures, OnesLike(temperatures)), -1))

	halves := Split(Bitcast(seeds, dtypes.Uint32), 1, 2)
	first := scramble(BitwiseXor(halves[0], scramble(InsertAxes(Bitcast(positions, dtypes.Uint32), -1))))
	// The offset keeps second unrelated to what any token makes of first: they would cancel.
	second := scramble(BitwiseXor(halves[1], scramble(AddScalar(first, 0x9e3779b9))))
	bits := scramble(BitwiseXor(scramble(Add(Bitcast(tokenIDs(logits), dtypes.Uint32), first)), second))

	// Small values of uniform make the winners, and there float32 resolves all 32 bits.
	uniform := MinScalar(MulScalar(AddScalar(toFloat32(bits), 0.5), 0x1p-32), 1-0x1p-24)
	gumbel := Neg(Log(Neg(Log1p(Neg(uniform)))))

	tokens = ArgMax(Where(isRandom, Add(logits, gumbel), logits), -1, dtypes.Int32)
	logProbs, _ = LogProbs(logits, tokens)
	return tokens, logProbs
}

// scramble is MurmurHash3's finaliser: each bit of x flips each bit of the result half the time.
func scramble(x *Node) *Node {
	fold := func(x *Node, shift int) *Node { return BitwiseXor(x, BitwiseShiftRightLogicalScalar(x, shift)) }
	x = Mul(fold(x, 16), Const(x.Graph(), uint32(0x85ebca6b)))
	x = Mul(fold(x, 13), Const(x.Graph(), uint32(0xc2b2ae35)))
	return fold(x, 16)
}
