package bm25

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/forage/forage/search"
)

// Ids and titles are inverted beside the terms, none of which starts with these. That finds a
// repeated id without a table of them all, and the passages of a title.
const (
	idMark    = "\x00"
	titleMark = "\x01"
)

func titleKey(title string) string {
	sum := sha256.Sum256([]byte(title))
	return titleMark + string(sum[:6])
}

// An inverter collects the postings of one batch.
type inverter struct {
	analyzer analyzer
	byKey    map[string]*growing
	byWord   map[string][]*growing // saves analysing a word twice, which is most of the work
	lengths  []uint32
}

// A growing list holds pairs of varints: the step from the last position, and a frequency.
type growing struct {
	pairs                     []byte
	written, position, repeat uint32 // the last position in pairs, and the one still being counted
}

func (g *growing) count(position uint32) {
	if g.position != position {
		g.flush()
	}
	g.position = position
	g.repeat++
}

func (g *growing) flush() {
	if g.repeat > 0 {
		g.pairs = binary.AppendUvarint(g.pairs, uint64(g.position-g.written))
		g.pairs = binary.AppendUvarint(g.pairs, uint64(g.repeat))
		g.written = g.position
		g.repeat = 0
	}
}

func (v *inverter) list(key string) *growing {
	g := v.byKey[key]
	if g == nil {
		g = &growing{}
		v.byKey[key] = g
	}
	return g
}

func (v *inverter) add(d search.Document, position uint32) {
	length := 0
	for _, text := range []string{d.Title, d.Text} {
		for word := range strings.FieldsSeq(text) {
			lists, isKnown := v.byWord[word]
			if !isKnown {
				for _, token := range v.analyzer.terms(word) {
					lists = append(lists, v.list(string(token.Term)))
				}
				if len(word) <= 32 { // a longer one seldom comes again
					v.byWord[strings.Clone(word)] = lists
				}
			}
			for _, g := range lists {
				g.count(position)
			}
			length += len(lists)
		}
	}
	v.lengths = append(v.lengths, uint32(length))
	v.list(idMark + d.ID).count(position)
	if d.Title != "" {
		v.list(titleKey(d.Title)).count(position)
	}
}

// writeRun inverts documents into a file: their lengths, and then each key, in order, with its pairs.
func writeRun(path string, a analyzer, documents []search.Document, first int) error {
	v := inverter{analyzer: a, byKey: map[string]*growing{}, byWord: map[string][]*growing{}}
	for i, d := range documents {
		v.add(d, uint32(first+i))
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file) // which keeps its first error
	_ = binary.Write(out, order, v.lengths)
	for _, key := range slices.Sorted(maps.Keys(v.byKey)) {
		g := v.byKey[key]
		g.flush()
		for _, field := range [][]byte{[]byte(key), g.pairs} {
			_, _ = out.Write(binary.AppendUvarint(out.AvailableBuffer(), uint64(len(field))))
			_, _ = out.Write(field)
		}
	}
	err = out.Flush()
	return errors.Join(err, file.Close())
}
