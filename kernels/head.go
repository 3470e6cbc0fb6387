package kernels

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/ops"
)

// Logits projects states [rows, width] through head [vocabulary, width], into float32.
// Rows of the head from tokens on are padding that no tokenizer can decode, and get no probability.
func Logits(states, head *Node, tokens int) *Node { return ops.Logits(states, head, tokens) }

// SlicedLogits is Logits for many states, which takes the head a slice of the vocabulary at a time.
// Its gradient is AddLogitsBackward's.
func SlicedLogits(states, head *Node, tokens int) *Node {
	return ops.SlicedLogits(states, head, tokens)
}

// AddLogitsBackward turns the gradient of Logits into that of its states, and adds that of the head to a
// total, unless that is nil. Both are float32.
func AddLogitsBackward(dLogits, states, head, total *Node) (dStates, newTotal *Node) {
	return ops.AddLogitsBackward(dLogits, states, head, total)
}

// LogProbs returns the log-probability of each row's token, and each row's entropy.
func LogProbs(logits, tokens *Node) (logProbs, entropy *Node) {
	return ops.LogProbs(logits, tokens, ScalarOne(logits.Graph(), logits.DType()))
}
