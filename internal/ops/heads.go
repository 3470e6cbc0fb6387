package ops

import (
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// FewHeadsAtATime returns f(inputs), for a function that treats its heads apart, and gives it at most so many at once.
// The heads are the second axis of every input and of the result, which is float32 and shaped like the given array.
// The gradient computes each group again, so only one group's intermediate values ever exist.
func FewHeadsAtATime(most int, inputs []*Node, like *Node, f func([]*Node) *Node) *Node {
	heads := like.Shape().Dim(1)
	if most >= heads {
		return f(inputs)
	}
	groupOf := func(first *Node, size int) (group []*Node) {
		for _, input := range inputs {
			group = append(group, window(input, 1, first, size))
		}
		return group
	}
	out := inGroups(heads, most, []*Node{ZerosLike(Widen(like))}, func(first *Node, size int, state []*Node) []*Node {
		return []*Node{place(state[0], 1, first, f(groupOf(first, size)))}
	})[0]
	return device.WithGradient(out, inputs, func(dOut *Node) []*Node {
		var empty []*Node
		for _, input := range inputs {
			empty = append(empty, ZerosLike(input))
		}
		return inGroups(heads, most, empty, func(first *Node, size int, state []*Node) []*Node {
			group := groupOf(first, size)
			loss := ReduceAllSum(Mul(f(group), StopGradient(window(dOut, 1, first, size))))
			for i, d := range Gradient(loss, group...) {
				state[i] = place(state[i], 1, first, d)
			}
			return state
		})
	})
}
