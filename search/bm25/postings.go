package bm25

import (
	"encoding/binary"
	"errors"
	"io"
	"math"
	"math/bits"
)

// A term's list is its blocks, then a summary of each block, then two varints: the number of its
// documents and the bytes of its blocks. The dictionary points at the varints.
//
// A block holds positions, counted from the one after the last block's, and then frequencies.
// Each kind has one width in bytes, so a block is searched where it lies, with no decoding.
const (
	blockSize    = 128
	summaryBytes = 16
)

var order = binary.LittleEndian

// A summary finds a block, and bounds its scores for any k1 and b.
type summary struct {
	last, offset  uint32
	mostFrequency uint32
	leastSpacing  float32 // a document's length over its frequency
}

func width(largest uint32) int { return max(bits.Len32(largest)+7, 8) / 8 }

// A listWriter writes one list after another.
type listWriter struct {
	out     io.Writer // which keeps its first error
	offset  uint64    // in the file
	lengths []uint32

	positions, frequencies []uint32 // of the open block
	base                   uint32
	count, blockBytes      uint64
	summaries, scratch     []byte
}

func (w *listWriter) add(position, frequency uint32) {
	w.positions = append(w.positions, position)
	w.frequencies = append(w.frequencies, frequency)
	if len(w.positions) == blockSize {
		w.closeBlock()
	}
}

func (w *listWriter) closeBlock() {
	last := w.positions[len(w.positions)-1]
	most, least := uint32(0), math.Inf(1)
	block := w.scratch[:0]
	size := width(last - w.base)
	for i, position := range w.positions {
		block = order.AppendUint32(block, position-w.base)[:len(block)+size]
		most = max(most, w.frequencies[i])
		least = min(least, float64(w.lengths[position])/float64(w.frequencies[i]))
	}
	size = width(most)
	for _, frequency := range w.frequencies {
		block = order.AppendUint32(block, frequency)[:len(block)+size]
	}
	for _, field := range []uint32{last, uint32(w.blockBytes), most, math.Float32bits(math.Nextafter32(float32(least), 0))} {
		w.summaries = order.AppendUint32(w.summaries, field)
	}
	w.write(block)
	w.count += uint64(len(w.positions))
	w.blockBytes += uint64(len(block))
	w.base = last + 1
	w.positions, w.frequencies = w.positions[:0], w.frequencies[:0]
	w.scratch = block
}

// closeList returns what the dictionary holds for the list.
func (w *listWriter) closeList() (uint64, error) {
	if len(w.positions) > 0 {
		w.closeBlock()
	}
	if w.blockBytes > math.MaxUint32 {
		return 0, errors.New("a term is in too many documents for one index: use a smaller corpus")
	}
	w.write(w.summaries)
	head := w.offset
	w.write(binary.AppendUvarint(binary.AppendUvarint(w.scratch[:0], w.count), w.blockBytes))
	w.summaries = w.summaries[:0]
	w.base, w.count, w.blockBytes = 0, 0, 0
	return head, nil
}

func (w *listWriter) write(bytes []byte) {
	_, _ = w.out.Write(bytes)
	w.offset += uint64(len(bytes))
}

// A list is a term's documents, in the mapped file.
type list struct {
	count           int
	data, summaries []byte // data goes on past the blocks, so four bytes can be read at any number
}

func listAt(file []byte, head uint64) list {
	count, size := binary.Uvarint(file[head:])
	blockBytes, _ := binary.Uvarint(file[head+uint64(size):])
	summaries := head - (count+blockSize-1)/blockSize*summaryBytes
	return list{int(count), file[summaries-blockBytes:], file[summaries:head]}
}

func (l *list) blocks() int { return len(l.summaries) / summaryBytes }

func (l *list) last(block int) uint32 { return order.Uint32(l.summaries[block*summaryBytes:]) }

func (l *list) summary(block int) summary {
	s := l.summaries[block*summaryBytes:][:summaryBytes]
	return summary{order.Uint32(s), order.Uint32(s[4:]), order.Uint32(s[8:]), math.Float32frombits(order.Uint32(s[12:]))}
}

// A block is a view of up to blockSize documents of a list.
type block struct {
	size                   int
	base                   uint32
	positions, frequencies numbers
}

type numbers struct {
	data  []byte
	width int
	mask  uint32
}

func numbersIn(data []byte, largest uint32) numbers {
	w := width(largest)
	return numbers{data, w, uint32(1<<(8*uint64(w)) - 1)}
}

func (n *numbers) at(i int) uint32 { return order.Uint32(n.data[i*n.width:]) & n.mask }

func (l *list) open(index int, b *block) {
	s := l.summary(index)
	b.size = min(blockSize, l.count-index*blockSize)
	b.base = 0
	if index > 0 {
		b.base = l.last(index-1) + 1
	}
	b.positions = numbersIn(l.data[s.offset:], s.last-b.base)
	b.frequencies = numbersIn(b.positions.data[b.size*b.positions.width:], s.mostFrequency)
}

func (b *block) position(i int) uint32 { return b.base + b.positions.at(i) }

// positions returns all of a list's documents.
func (l *list) positions() (all []uint32) {
	var b block
	for index := range l.blocks() {
		l.open(index, &b)
		for i := range b.size {
			all = append(all, b.position(i))
		}
	}
	return all
}
