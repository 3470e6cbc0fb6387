package ops

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/forage/forage/internal/device"
)

// Linear returns x·weightᵀ, computed in the weight's type: [tokens, in] and [out, in] give [tokens, out].
// The result has the weight's type too, or under the tuned kernels float32.
func Linear(x, weight *Node) *Node { return linear(x, weight, weight.DType()) }

func linear(x, weight *Node, result dtypes.DType) *Node {
	if isTuned(x) {
		return tunedLinear(Widen(x), weight)
	}
	x = ConvertDType(x, weight.DType())
	if total := totalOf(weight); total != nil {
		return accumulatingLinear(x, weight, total)
	}
	if tokens := x.Shape().Dim(0); !device.IsCPU(x.Graph()) || tokens == 1 || tokens > fewTokens {
		return product(x, 1, weight, 1, result)
	}
	// A CPU multiplies up to twice as fast with the weight on the left.
	return Transpose(pinned(product(weight, 1, x, 1, result)), 0, 1)
}

// AddBias adds a vector to each row of a product, and keeps the product's type.
func AddBias(y, bias *Node) *Node {
	if device.IsCPU(y.Graph()) {
		return Add(y, InsertAxes(ConvertDType(bias, y.DType()), 0))
	}
	// If the sum is then widened, XLA has cuBLAS write float32 and yet hands it the narrow bias, which gives wrong numbers.
	return ConvertDType(Add(Widen(y), InsertAxes(Widen(bias), 0)), y.DType())
}

// Beyond fewTokens, transposing a result costs what that saves.
const fewTokens = 512

// pinned changes nothing, but keeps XLA from merging the operations on either side of it.
func pinned(x *Node) *Node {
	return device.WithGradient(MaxScalar(x, Hidden), []*Node{x}, func(d *Node) []*Node { return []*Node{d} })
}

// product contracts an axis of each matrix.
func product(a *Node, aAxis int, b *Node, bAxis int, result dtypes.DType) *Node {
	return Dot(a, b).WithOutputDType(result).General([]int{aAxis}, nil, []int{bAxis}, nil)
}

// accumulatingLinear adds its weight's gradient to a total. That is never rounded to the weight's type,
// and XLA does the addition inside the product.
func accumulatingLinear(x, weight *Node, total **Node) *Node {
	return device.WithGradient(product(x, 1, weight, 1, weight.DType()), []*Node{x, weight}, func(dy *Node) []*Node {
		*total = Add(*total, product(dy, 0, x, 0, dtypes.Float32))
		return []*Node{product(dy, 1, weight, 0, weight.DType()), nil}
	})
}

func tunedLinear(x, weight *Node) *Node {
	precision := weight.DType()
	return device.WithGradient(tunedProduct{x, 1, weight, 1, precision}.result(), []*Node{x, weight}, func(dy *Node) []*Node {
		dx, dWeight := tunedProduct{dy, 1, weight, 0, precision}.result(), tunedProduct{dy, 0, x, 0, precision}
		if total := totalOf(weight); total != nil {
			*total = dWeight.addTo(*total)
			return []*Node{dx, nil}
		}
		return []*Node{dx, ConvertDType(dWeight.result(), precision)}
	})
}

// A tunedProduct contracts an axis of each of two matrices, into float32.
type tunedProduct struct {
	a         *Node
	aAxis     int
	b         *Node
	bAxis     int
	precision dtypes.DType // to which the processor may round both, if it is faster so
}

func (p tunedProduct) numbers() []float64 {
	mayRound := 0.0
	if p.precision == dtypes.BFloat16 {
		mayRound = 1
	}
	return []float64{float64(p.aAxis), float64(p.bAxis), mayRound}
}

func (p tunedProduct) shape() shapes.Shape {
	if p.a.Rank() != 2 || p.b.Rank() != 2 || p.a.Shape().Dim(p.aAxis) != p.b.Shape().Dim(p.bAxis) {
		panic(misfit("a product", p.a, p.b))
	}
	return floats(p.a.Shape().Dim(1-p.aAxis), p.b.Shape().Dim(1-p.bAxis))
}

func (p tunedProduct) result() *Node {
	return device.Tuned{Name: "product", Inputs: []*Node{p.a, p.b}, Numbers: p.numbers(), Results: []shapes.Shape{p.shape()}}.Build()[0]
}

// addTo adds the product to a float32 array in place.
func (p tunedProduct) addTo(total *Node) *Node {
	if p.shape().Size() != total.Shape().Size() {
		panic(misfit("a sum of products", p.a, p.b, total))
	}
	return device.Tuned{
		Name: "add_product", Inputs: []*Node{p.a, p.b, total}, Numbers: p.numbers(),
		Results: []shapes.Shape{total.Shape()}, InPlace: map[int]int{0: 2},
	}.Build()[0]
}
