package device

import (
	"fmt"
	"syscall"
)

// Offload moves buffers to host memory, until a program next reads them. One that is nil is passed over.
func (d *Device) Offload(buffers ...*Buffer) {
	d.launching.Lock()
	defer d.launching.Unlock()
	for _, b := range buffers {
		if b == nil || b.isOffloaded {
			continue
		}
		if b.data != nil && !b.isSaved {
			b.saveOnHost()
		}
		b.release()
		b.isOffloaded = true
	}
}

// saveOnHost always uses the same memory, which is not Go's: the collector lets garbage grow as large as all that it holds.
func (b *Buffer) saveOnHost() {
	if b.onHost == nil {
		const access, kind = syscall.PROT_READ | syscall.PROT_WRITE, syscall.MAP_ANON | syscall.MAP_PRIVATE
		var err error
		b.onHost, err = syscall.Mmap(-1, 0, int(byteSize(b.Shape)), access, kind)
		if err != nil {
			panic(fmt.Errorf("there is not enough host memory to offload an array of shape %s: %w", b.Shape, err))
		}
	}
	b.device.waits.Add(1)
	Check(b.data.ToFlatData(b.onHost))
	b.isSaved = true
}

func (b *Buffer) reload() {
	b.device.countUpload(b.Shape)
	if b.onHost != nil {
		b.data = must(b.device.backend.BufferFromFlatData(b.device.number, b.onHost, b.Shape))
	}
	b.device.hold(b.Shape)
	b.isOffloaded = false
}

func (b *Buffer) freeOnHost() {
	if b.onHost != nil {
		Check(syscall.Munmap(b.onHost))
	}
	b.onHost = nil
}
