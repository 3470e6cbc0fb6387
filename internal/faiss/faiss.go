// Package faiss reads and writes FAISS's flat index for inner products: a header, and then float32 vectors in order.
package faiss

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"
)

// HeaderSize is where the first vector starts.
const HeaderSize = 45

type header struct {
	Tag       [4]byte
	Width     int32
	Rows      int64
	Unused    [2]int64
	IsTrained byte
	Metric    int32 // 0 is the inner product
	Numbers   int64
}

const flatTag = "IxFI"

// Header returns what FAISS writes before so many vectors.
func Header(rows, width int) []byte {
	h := header{[4]byte([]byte(flatTag)), int32(width), int64(rows), [2]int64{1 << 20, 1 << 20}, 1, 0, int64(rows) * int64(width)}
	encoded, _ := binary.Append(nil, binary.LittleEndian, h) // whose size is fixed
	return encoded
}

// Bytes views numbers as they are stored. Forage runs only on little-endian machines.
func Bytes(numbers []float32) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(numbers))), 4*len(numbers))
}

// A Flat is an open file, which may have been split at any bytes. It is safe for concurrent use.
type Flat struct {
	Rows, Width int

	name  string
	parts []part
}

type part struct {
	*os.File
	size int64
}

// Open takes the parts in order, and checks that they are whole.
func Open(paths ...string) (*Flat, error) {
	f := &Flat{name: strings.Join(paths, " + ")}
	if err := f.open(paths); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Flat) open(paths []string) error {
	var total int64
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		if !info.Mode().IsRegular() {
			return fmt.Errorf("%s is not a regular file, which vectors must be read from", path)
		}
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		f.parts = append(f.parts, part{file, info.Size()})
		total += info.Size()
	}
	if total < HeaderSize {
		return fmt.Errorf("%s has only %d bytes, so it is cut off or is no FAISS index", f.name, total)
	}
	raw := make([]byte, HeaderSize)
	if err := f.readAt(raw, 0); err != nil {
		return err
	}
	var h header
	_, _ = binary.Decode(raw, binary.LittleEndian, &h) // which is long enough
	if err := h.check(total); err != nil {
		return fmt.Errorf("%s: %w", f.name, err)
	}
	f.Rows, f.Width = int(h.Rows), int(h.Width)
	return nil
}

func (h header) check(size int64) error {
	switch tag, want := string(h.Tag[:]), HeaderSize+4*h.Numbers; {
	case tag == "IxF2":
		return errors.New("this FAISS index compares by distance, and Forage takes only IndexFlatIP, which compares by inner product")
	case tag != flatTag:
		return fmt.Errorf("it starts with %q, where FAISS's IndexFlatIP has %q: no other kind of index can be read, "+
			"and parts must be named in order, uncompressed", tag, flatTag)
	case h.Width < 1 || h.Rows < 0 || h.Rows > 1<<31 || h.Metric != 0 || h.Numbers != h.Rows*int64(h.Width):
		return errors.New("its header is damaged")
	case size < want:
		return fmt.Errorf("it has %d bytes, where its %d vectors need %d: a part is missing or cut off", size, h.Rows, want)
	case size > want:
		return fmt.Errorf("it has %d bytes, where its %d vectors need only %d: a file that is named is no part of it", size, h.Rows, want)
	}
	return nil
}

// Read fills whole rows from the first on.
func (f *Flat) Read(first int, rows []float32) error {
	return f.readAt(Bytes(rows), HeaderSize+4*int64(first)*int64(f.Width))
}

func (f *Flat) readAt(into []byte, offset int64) error {
	for _, p := range f.parts {
		count := min(int64(len(into)), p.size-offset)
		if count > 0 {
			if _, err := p.ReadAt(into[:count], offset); err != nil {
				return fmt.Errorf("reading %s: %w", p.Name(), err)
			}
			into = into[count:]
		}
		offset = max(offset-p.size, 0)
	}
	if len(into) > 0 {
		return fmt.Errorf("%s ends before the vector that was asked for", f.name)
	}
	return nil
}

// String names the files.
func (f *Flat) String() string { return f.name }

// Close closes them.
func (f *Flat) Close() {
	for _, p := range f.parts {
		_ = p.Close() // which was only read
	}
}
