package bm25

import (
	"bufio"
	"bytes"
	"container/heap"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/blevesearch/vellum"
)

// A run reads what writeRun wrote.
type run struct {
	*bufio.Reader
	number int
	key    []byte
}

func (r *run) field(into []byte) ([]byte, error) {
	size, err := binary.ReadUvarint(r)
	if err != nil {
		return nil, err
	}
	into = slices.Grow(into[:0], int(size))[:size]
	_, err = io.ReadFull(r, into)
	return into, err
}

// runs is a heap, by key and then by place in the corpus.
type runs []*run

func (h runs) Len() int      { return len(h) }
func (h runs) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *runs) Push(r any)   { *h = append(*h, r.(*run)) }

func (h runs) Less(i, j int) bool {
	sign := bytes.Compare(h[i].key, h[j].key)
	return sign < 0 || sign == 0 && h[i].number < h[j].number
}

func (h *runs) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// A merger joins the batches' runs into the postings and their dictionary.
type merger struct {
	runs      runs
	lists     listWriter
	pairs     []byte
	bytesRead int64
}

// merge returns the sum of the documents' lengths.
func merge(ctx context.Context, dir string, batches []*batch, progress func(done, total int64)) (terms int64, err error) {
	var m merger
	var total int64
	last := batches[len(batches)-1]
	m.lists.lengths = make([]uint32, last.first+last.Part.Documents)
	for i, b := range batches {
		file, err := os.Open(filepath.Join(dir, b.Run.Name))
		if err != nil {
			return 0, err
		}
		defer file.Close()
		r := &run{Reader: bufio.NewReaderSize(file, 64<<10), number: i}
		if err := binary.Read(r, order, m.lists.lengths[b.first:][:b.Part.Documents]); err != nil {
			return 0, err
		}
		if r.key, err = r.field(nil); err != nil {
			return 0, err
		}
		heap.Push(&m.runs, r)
		total += b.Run.Bytes - 4*int64(b.Part.Documents)
	}
	for _, length := range m.lists.lengths {
		terms += int64(length)
	}
	return terms, m.writeFiles(ctx, dir, func() { progress(m.bytesRead, total) })
}

func (m *merger) writeFiles(ctx context.Context, dir string, report func()) error {
	postings, err := createOutput(filepath.Join(dir, postingsFile))
	if err != nil {
		return err
	}
	defer postings.file.Close()
	dictionary, err := createOutput(filepath.Join(dir, dictionaryFile))
	if err != nil {
		return err
	}
	defer dictionary.file.Close()

	m.lists.out = postings.Writer
	for _, length := range m.lists.lengths {
		m.lists.write(order.AppendUint32(postings.AvailableBuffer(), length))
	}
	if err := m.writeLists(ctx, dictionary.Writer, report); err != nil {
		return err
	}
	if err := dictionary.finish(); err != nil {
		return err
	}
	return postings.finish()
}

// An output is a buffered file.
type output struct {
	*bufio.Writer
	file *os.File
}

func createOutput(path string) (output, error) {
	file, err := os.Create(path)
	if err != nil {
		return output{}, err
	}
	return output{bufio.NewWriterSize(file, 1<<20), file}, nil
}

func (o output) finish() error {
	if err := o.Flush(); err != nil {
		return err
	}
	return o.file.Close()
}

func (m *merger) writeLists(ctx context.Context, out io.Writer, report func()) error {
	dictionary, err := vellum.New(out, nil)
	if err != nil {
		return err
	}
	var key []byte
	for keys := 0; len(m.runs) > 0; keys++ {
		if keys%4096 == 0 {
			report()
			if err := ctx.Err(); err != nil {
				return err
			}
		}
		key = append(key[:0], m.runs[0].key...)
		if key[0] == idMark[0] {
			err = m.checkID(key)
		} else {
			err = m.writeList(key, dictionary)
		}
		if err != nil {
			return err
		}
	}
	return dictionary.Close()
}

func (m *merger) writeList(key []byte, dictionary *vellum.Builder) error {
	if err := m.take(key, m.lists.add); err != nil {
		return err
	}
	head, err := m.lists.closeList()
	if err != nil {
		return err
	}
	return dictionary.Insert(key, head)
}

func (m *merger) checkID(key []byte) error {
	var owners []uint32
	err := m.take(key, func(position, _ uint32) { owners = append(owners[:min(len(owners), 2)], position+1) })
	if len(owners) > 1 {
		return fmt.Errorf("duplicate id %q: documents %d and %d of the corpus both have it", key[1:], owners[0], owners[1])
	}
	return err
}

// take hands on a key's postings from every run that has it, in order.
func (m *merger) take(key []byte, each func(position, frequency uint32)) (err error) {
	for len(m.runs) > 0 && bytes.Equal(m.runs[0].key, key) {
		r := m.runs[0]
		if m.pairs, err = r.field(m.pairs); err != nil {
			return err
		}
		m.bytesRead += int64(len(key) + len(m.pairs) + 2)
		for pairs, position := m.pairs, uint32(0); len(pairs) > 0; {
			step, first := binary.Uvarint(pairs)
			frequency, second := binary.Uvarint(pairs[first:])
			pairs = pairs[first+second:]
			position += uint32(step)
			each(position, uint32(frequency))
		}
		r.key, err = r.field(r.key)
		switch {
		case errors.Is(err, io.EOF):
			heap.Pop(&m.runs)
		case err != nil:
			return err
		default:
			heap.Fix(&m.runs, 0)
		}
	}
	return nil
}
