package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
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
	return Where(LessThan(Columns(logits), Const(g, int32(tokens))), logits, Const(g, float32(Hidden)))
}

// On a CPU, the portable forms of the two functions below take the head a slice of the vocabulary at a time. Then no array
// is as large as the head, and XLA's products run twice as fast. On a GPU, slices would only be copies.

// sliceRows is about how many rows of the head make a slice.
const sliceRows = 10000

// SlicedLogits is Logits for many states. Its gradient is AddLogitsBackward's.
func SlicedLogits(states, head *Node, tokens int) *Node {
	if isTuned(states) || device.IsGPU(states.Graph()) {
		return Logits(states, head, tokens)
	}
	vocabulary := head.Shape().Dim(0)
	empty := Zeros(states.Graph(), shapes.Make(dtypes.Float32, states.Shape().Dim(0), vocabulary))
	logits := inGroups(vocabulary, sliceOf(vocabulary), []*Node{empty}, func(first *Node, size int, state []*Node) []*Node {
		return []*Node{place(state[0], 1, first, linear(states, window(head, 0, first, size), dtypes.Float32))}
	})[0]
	return hidePadding(logits, tokens)
}

// AddLogitsBackward turns the gradient of Logits into that of its states, and adds that of the head to a total, unless
// that is nil. Both are float32. Automatic differentiation would widen the head itself to float32.
func AddLogitsBackward(dLogits, states, head, total *Node) (dStates, newTotal *Node) {
	if isTuned(states) {
		if total != nil {
			total = tunedProduct{dLogits, 0, states, 0, head.DType()}.addTo(total)
		}
		return tunedProduct{dLogits, 1, head, 0, head.DType()}.result(), total
	}
	dLogits, states = ConvertDType(dLogits, head.DType()), ConvertDType(states, head.DType())
	if device.IsGPU(states.Graph()) {
		if total != nil {
			total = Add(total, ReshapeWithShape(product(dLogits, 0, states, 0, dtypes.Float32), total.Shape()))
		}
		return product(dLogits, 1, head, 0, dtypes.Float32), total
	}
	return addSlicesBackward(dLogits, states, head, total)
}

func addSlicesBackward(dLogits, states, head, total *Node) (dStates, newTotal *Node) {
	vocabulary := head.Shape().Dim(0)
	initial := []*Node{ZerosLike(Widen(states))}
	if total != nil {
		initial = append(initial, Reshape(total, head.Shape().Dimensions...))
	}
	final := inGroups(vocabulary, sliceOf(vocabulary), initial, func(first *Node, size int, state []*Node) []*Node {
		dSlice := window(dLogits, 1, first, size)
		state[0] = Add(state[0], product(dSlice, 1, window(head, 0, first, size), 0, dtypes.Float32))
		if total != nil {
			state[1] = place(state[1], 0, first, Add(window(state[1], 0, first, size), product(dSlice, 0, states, 0, dtypes.Float32)))
		}
		return state
	})
	if total == nil {
		return final[0], nil
	}
	return final[0], ReshapeWithShape(final[1], total.Shape())
}

// sliceOf returns the largest equal slice of up to sliceRows, or the whole if that would be tiny.
func sliceOf(vocabulary int) int {
	for size := sliceRows; size >= sliceRows/10; size-- {
		if vocabulary%size == 0 {
			return size
		}
	}
	return vocabulary
}
