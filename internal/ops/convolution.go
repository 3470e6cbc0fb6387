package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// The convolutions here are causal, and take each channel alone. x is [tokens, channels], and weights are [taps, channels], of which
// the last tap is for the token itself. What precedes a sequence is zero. Both return the SiLU of the sum, in float32.

// TreeConvolution follows each token's parents, which are −1 at a root.
func TreeConvolution(x, weights, parents *Node) *Node {
	x, weights = Widen(x), Widen(weights)
	if isTuned(x) {
		return tunedTreeConvolution(x, weights, parents)
	}
	sum := Mul(x, tap(weights, 0))
	for i := 1; i < weights.Shape().Dim(0); i++ {
		inherited := Rows(sum, MaxScalar(parents, 0))
		sum = Add(Mul(x, tap(weights, i)), Where(IsNonNegative(parents), inherited, ZerosLike(inherited)))
	}
	return silu(sum)
}

func tap(weights *Node, i int) *Node { return Slice(weights, AxisElem(i)) }

func silu(x *Node) *Node { return Mul(x, Sigmoid(x)) }

func tunedTreeConvolution(x, weights, parents *Node) *Node {
	if x.Rank() != 2 || weights.Shape().Dim(1) != x.Shape().Dim(1) || parents.Shape().Size() != x.Shape().Dim(0) {
		panic(misfit("a convolution", x, weights, parents))
	}
	y := device.Tuned{Name: "tree_convolution", Inputs: []*Node{x, weights, parents}, Results: []shapes.Shape{x.Shape()}}.Build()[0]
	return device.WithGradient(y, []*Node{x, weights}, func(dy *Node) []*Node {
		return device.Tuned{
			Name: "tree_convolution_backward", Inputs: []*Node{x, weights, parents, dy},
			Results: []shapes.Shape{x.Shape(), weights.Shape()},
		}.Build()
	})
}

// SlotConvolution goes on from each sequence's last inputs, [slots, taps − 1, channels], and updates them. It has no gradient.
func SlotConvolution(x, weights, windows *Node, at Slots) (y, newWindows *Node) {
	g, rows, past := x.Graph(), at.rows(), windows.Shape().Dim(1)
	room := x.Shape().Dim(0) / rows
	inRows := Reshape(Widen(x), rows, room, -1)
	before, isLast := at.held(windows), IsPositive(at.Counts)
	if room > 1 && rows > 1 {
		continues := at.continues()
		ends := Slice(inRows, AxisRange(0, rows-1), AxisRange(room-past))
		before = Where(IsPositive(continues), GrowLeft(ends, 0, 1, 0), before)
		isContinued := IsPositive(GrowRight(Slice(continues, AxisRange(1)), 0, 1, 0))
		isLast = LogicalAnd(isLast, LogicalNot(isContinued))
	}
	whole := OptimizationBarrier(Concatenate([]*Node{before, inRows}, 1))

	sum := ZerosLike(inRows)
	for i := range past + 1 {
		sum = Add(sum, Mul(Slice(whole, AxisRange(), AxisRange(i, i+room)), InsertAxes(tap(Widen(weights), i), 0)))
	}
	places := shapes.Make(dtypes.Int32, rows, past)
	latest := Gather(whole, Stack([]*Node{Iota(g, places, 0), Add(Iota(g, places, 1), InsertAxes(at.Counts, -1))}, 2))
	return Reshape(silu(sum), x.Shape().Dimensions...), at.store(windows, latest, isLast)
}

// continues is 1 for a row that goes on from the one before it, and otherwise 0.
func (s Slots) continues() *Node {
	earlier := func(x *Node) *Node { return Slice(x, AxisRange(0, s.rows()-1)) }
	later := func(x *Node) *Node { return Slice(x, AxisRange(1)) }
	areTokens := IsPositive(Min(earlier(s.Counts), later(s.Counts)))
	return GrowLeft(ConvertDType(LogicalAnd(areTokens, Equal(earlier(s.Numbers), later(s.Numbers))), dtypes.Int32), 0, 1, 0)
}
