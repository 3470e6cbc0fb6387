package device

import (
	"fmt"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/dtypes/gotype"
	"github.com/gomlx/compute/shapes"

	"github.com/forage/forage/internal/device/plugin"
)

// A Buffer is an array on the device. It has one owner, who frees it: Go's collector
// does not see device memory.
type Buffer struct {
	Shape shapes.Shape

	device    *Device
	data      compute.Buffer // nil if nothing was really computed
	temporary bool

	isOffloaded bool
	onHost      []byte // from when it is first offloaded until it is freed
	isSaved     bool   // onHost is up to date
}

// Upload copies values to the device, as a vector unless dims are given.
func Upload[T gotype.Supported](d *Device, values []T, dims ...int) *Buffer {
	if len(dims) == 0 {
		dims = []int{len(values)}
	}
	return d.UploadBytes(dtypes.UnsafeByteSlice(values), shapes.Make(dtypes.FromGenericsType[T](), dims...))
}

// UploadBytes copies an array in the machine's byte order to the device.
func (d *Device) UploadBytes(raw []byte, shape shapes.Shape) *Buffer {
	d.countUpload(shape)
	if d.record != nil {
		return d.adopt(nil, shape)
	}
	if int64(len(raw)) != byteSize(shape) {
		panic(fmt.Errorf("%d bytes do not fill an array of shape %s", len(raw), shape))
	}
	return d.adopt(must(d.backend.BufferFromFlatData(d.number, raw, shape)), shape)
}

func (d *Device) countUpload(shape shapes.Shape) {
	if shape.Size() > plugin.LargestStaged {
		d.waits.Add(1)
	}
}

func (d *Device) adopt(data compute.Buffer, shape shapes.Shape) *Buffer {
	d.buffers.Add(1)
	d.hold(shape)
	return &Buffer{Shape: shape, device: d, data: data}
}

func (d *Device) hold(shape shapes.Shape) {
	if live := d.bytes.Add(byteSize(shape)); live > d.peakBytes.Load() {
		d.peakBytes.Store(live)
	}
}

// release gives up b's place on the device.
func (b *Buffer) release() {
	b.device.bytes.Add(-byteSize(b.Shape))
	if b.data != nil {
		Check(b.data.Finalize())
	}
	b.data = nil
}

// Once hands b to the next program that reads it, which frees it.
func (b *Buffer) Once() *Buffer {
	b.temporary = true
	return b
}

// Download copies b's bytes to the host, as values of type T.
func Download[T gotype.Supported](b *Buffer) []T {
	values := make([]T, int(byteSize(b.Shape))/dtypes.FromGenericsType[T]().Size())
	b.device.waits.Add(1)
	if b.data != nil {
		Check(b.data.ToFlatData(values))
	}
	if b.isOffloaded {
		copy(dtypes.UnsafeByteSlice(values), b.onHost)
	}
	return values
}

// Wait returns when the buffers, which are of one device, have been computed. One that is nil is passed over.
func Wait(buffers ...*Buffer) {
	buffers = slices.DeleteFunc(slices.Clone(buffers), func(b *Buffer) bool { return b == nil })
	if len(buffers) > 0 {
		buffers[0].device.waits.Add(1)
	}
	for _, b := range buffers {
		if b.data != nil {
			Check(b.device.plugin.Await(b.handle()))
		}
	}
}

// Take downloads b and frees it.
func Take[T gotype.Supported](b *Buffer) []T {
	defer Free(b)
	return Download[T](b)
}

// Free releases buffers. One that is nil or already free is passed over.
func Free(buffers ...*Buffer) {
	for _, b := range buffers {
		if b == nil || b.device == nil {
			continue
		}
		b.device.buffers.Add(-1)
		if !b.isOffloaded {
			b.release()
		}
		b.freeOnHost()
		b.device = nil
	}
}

func byteSize(shape shapes.Shape) int64 { return int64(shape.Size()) * int64(shape.DType.Size()) }
