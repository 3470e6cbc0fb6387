package kernels

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// The two functions here take the head a slice of the vocabulary at a time. Then no array is as
// large as the head, and a CPU's products run twice as fast.

// sliceRows is about how many rows of the head make a slice.
const sliceRows = 10000

// SlicedLogits is Logits for many states. Its gradient is AddLogitsBackward's.
func SlicedLogits(states, head *Node, tokens int) *Node {
	vocabulary := head.Shape().Dim(0)
	empty := Zeros(states.Graph(), shapes.Make(dtypes.Float32, states.Shape().Dim(0), vocabulary))
	logits := inGroups(vocabulary, sliceOf(vocabulary), []*Node{empty}, func(first *Node, size int, state []*Node) []*Node {
		return []*Node{place(state[0], 1, first, linear(states, window(head, 0, first, size), dtypes.Float32))}
	})[0]
	return hidePadding(logits, tokens)
}

// AddLogitsBackward is logitsBackward that adds the head's gradient to a total, unless that is nil.
func AddLogitsBackward(dLogits, states, head, total *Node) (dStates, newTotal *Node) {
	vocabulary, initial := head.Shape().Dim(0), []*Node{ZerosLike(toFloat32(states))}
	if total != nil {
		initial = append(initial, Reshape(total, head.Shape().Dimensions...))
	}
	dLogits = ConvertDType(dLogits, head.DType())
	final := inGroups(vocabulary, sliceOf(vocabulary), initial, func(first *Node, size int, state []*Node) []*Node {
		dStates, dSlice := logitsBackward(window(dLogits, 1, first, size), states, window(head, 0, first, size))
		if state[0] = Add(state[0], dStates); total != nil {
			state[1] = place(state[1], 0, first, Add(window(state[1], 0, first, size), dSlice))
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
