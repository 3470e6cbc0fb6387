package vectors

import (
	"bufio"
	"context"
	"encoding/binary"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/faiss"
)

// Most of an encoder's vector is shared with all the others, so what is coded is r, its difference from their mean μ.
// Each number of r becomes one of four levels, c, which are a root mean square apart. With s = ‖r‖² / (c·r) and b = μ·r,
//
//	q·x ≈ s (q − μ)·c + b + q·μ
//
// and the last term is the same for all rows. A code of 0 to 3 stands for that less Middle.
const Middle = 1.5

// CodeBytes is the size of the codes of one vector, whose width is padded to a multiple of 16.
func CodeBytes(width int) int { return (width + 15) / 16 * 4 }

func (s *Store) mean() ([]float32, error) {
	const enough = 16384
	sums := make([]float64, s.Width)
	err := s.eachOfASample(enough, func(vector []float32) {
		for i, x := range vector {
			sums[i] += float64(x)
		}
	})
	mean := make([]float32, s.Width)
	for i, sum := range sums {
		mean[i] = float32(sum / float64(min(s.Rows, enough)))
	}
	return mean, err
}

// appendCodes appends a vector's s, b and codes. It leaves r in the vector's place.
func appendCodes(record []byte, vector, mean []float32) []byte {
	for i := range vector {
		vector[i] -= mean[i]
	}
	squares := dot(vector, vector)
	perLevel := 1 / math.Sqrt(max(squares, 1e-30)/float64(len(vector)))
	codes := make([]byte, CodeBytes(len(vector)))
	var along float64
	for shift, rest := 0, vector; len(rest) > 0; shift, rest = shift+2, rest[min(len(codes), len(rest)):] {
		for i, r := range rest[:min(len(codes), len(rest))] {
			code := min(max(int(float64(r)*perLevel+2), 0), 3)
			codes[i] |= byte(code) << shift
			along += (float64(code) - Middle) * float64(r)
		}
	}
	record = binary.LittleEndian.AppendUint32(record, math.Float32bits(float32(squares/max(along, 1e-30))))
	record = binary.LittleEndian.AppendUint32(record, math.Float32bits(float32(dot(mean, vector))))
	return append(record, codes...)
}

// writeCodes returns the checksum of what it wrote.
func (s *Store) writeCodes(ctx context.Context, to io.Writer, done func()) (uint32, error) {
	mean, err := s.mean()
	if err != nil {
		return 0, err
	}
	sum := crc32.NewIEEE()
	out := bufio.NewWriterSize(io.MultiWriter(to, sum), 1<<20)
	_, _ = out.Write(faiss.Bytes(mean)) // Flush reports any failure
	_, err = s.eachUnitVector(ctx, func(vector []float32) error {
		done()
		_, err := out.Write(appendCodes(out.AvailableBuffer(), vector, mean))
		return err
	})
	if err != nil {
		return 0, err
	}
	err = out.Flush()
	return sum.Sum32(), err
}

// eachUnitVector returns the checksum of them all.
func (s *Store) eachUnitVector(ctx context.Context, use func(vector []float32) error) (uint32, error) {
	const leeway = 0.02 // for vectors that were scaled in bfloat16
	return s.eachBlock(ctx, 1024, func(first int, block []float32) error {
		for i := range len(block) / s.Width {
			vector := block[i*s.Width:][:s.Width]
			if length := math.Sqrt(dot(vector, vector)); !(math.Abs(length-1) < leeway) {
				return fmt.Errorf("vector %d has the length %.3g and not 1, so its file is damaged, was not wholly downloaded, "+
					"or was made without normalising", first+i+1, length)
			}
			if err := use(vector); err != nil {
				return err
			}
		}
		return nil
	})
}

// A CodeReader reads a store's codes in order.
type CodeReader struct {
	Mean []float32

	store  *Store
	file   *os.File
	in     io.Reader
	sum    hash.Hash32
	record []byte
	left   int
}

// OpenCodes reads the mean.
func (s *Store) OpenCodes() (*CodeReader, error) {
	file, err := os.Open(filepath.Join(s.dir, codesFile))
	if err != nil {
		return nil, damaged(s.dir, err)
	}
	r := &CodeReader{Mean: make([]float32, s.Width), store: s, file: file, sum: crc32.NewIEEE(), left: s.Rows}
	r.in = bufio.NewReaderSize(io.TeeReader(file, r.sum), 1<<20)
	r.record = make([]byte, 8+CodeBytes(s.Width))
	if err := r.read(faiss.Bytes(r.Mean)); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *CodeReader) read(into []byte) error {
	if _, err := io.ReadFull(r.in, into); err != nil {
		return damaged(r.store.dir, fmt.Errorf("reading %s: %w", codesFile, err))
	}
	return nil
}

// Next copies a row's codes, and returns its s and b. At the last row it checks the whole file.
func (r *CodeReader) Next(codes []byte) (s, b float32, err error) {
	if err := r.read(r.record); err != nil {
		return 0, 0, err
	}
	r.left--
	if r.left == 0 && r.sum.Sum32() != r.store.ScannedCRC {
		return 0, 0, damaged(r.store.dir, fmt.Errorf("the checksum of %s does not match", codesFile))
	}
	copy(codes, r.record[8:])
	number := func(at int) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(r.record[at:])) }
	return number(0), number(4), nil
}

// Close closes the file.
func (r *CodeReader) Close() { _ = r.file.Close() } // which was only read
