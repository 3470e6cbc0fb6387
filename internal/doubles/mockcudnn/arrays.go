package mockcudnn

import (
	"math"
	"unsafe"

	"github.com/gomlx/compute/dtypes/bfloat16"

	"github.com/forage/forage/internal/device/fmha"
)

// An array is one of a call's, with its memory. One that the call lacks has a nil Array.
type array[T any] struct {
	*fmha.Array
	numbers []T
}

func arrayOf[T any](a *fmha.Array, buffers []unsafe.Pointer) array[T] {
	if a == nil {
		return array[T]{}
	}
	return array[T]{a, unsafe.Slice((*T)(buffers[a.Index]), a.Size())}
}

func (a array[T]) isGiven() bool { return a.Array != nil }

func (a array[T]) at(indices ...int) *T {
	offset := 0
	for axis, index := range indices {
		offset += index * a.Strides[axis]
	}
	return &a.numbers[offset]
}

func (a array[T]) fill(value T) {
	for i := range a.numbers {
		a.numbers[i] = value
	}
}

// heads holds a vector for each row, head and token.
type heads struct{ array[bfloat16.BFloat16] }

func headsOf(a *fmha.Array, buffers []unsafe.Pointer) heads {
	return heads{arrayOf[bfloat16.BFloat16](a, buffers)}
}

func (h heads) read(row, head, token int) []float32 {
	vector := make([]float32, h.Dims[3])
	for i := range vector {
		vector[i] = h.at(row, head, token, i).Float32()
	}
	return vector
}

func (h heads) write(row, head, token int, vector []float32) {
	for i, value := range vector {
		*h.at(row, head, token, i) = narrow(value)
	}
}

var notANumber = float32(math.NaN())

// spoil fills a result with NaN, which stays wherever cuDNN promises nothing.
func (h heads) spoil() { h.fill(narrow(notANumber)) }

// narrow rounds to the nearest bfloat16, as a GPU does.
func narrow(x float32) bfloat16.BFloat16 {
	bits := math.Float32bits(x)
	if !math.IsNaN(float64(x)) {
		bits += 0x7FFF + bits>>16&1
	}
	return bfloat16.BFloat16(bits >> 16)
}

func dot(a, b []float32) (sum float32) {
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

func addMultiple(sum []float32, factor float32, vector []float32) {
	for i, x := range vector {
		sum[i] += factor * x
	}
}

func scale(vector []float32, factor float32) {
	for i := range vector {
		vector[i] *= factor
	}
}

func exp(x float32) float32 { return float32(math.Exp(float64(x))) }
