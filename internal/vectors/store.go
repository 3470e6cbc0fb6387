package vectors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/forage/forage/internal/faiss"
	"github.com/forage/forage/internal/progress"
)

// A Store is an open folder of vectors. It is safe for concurrent use.
type Store struct {
	Manifest
	dir  string
	flat *faiss.Flat
}

// Open checks the folder's files, apart from the one that is scanned, which is checked as it is read.
func Open(dir string) (*Store, error) {
	m, err := ReadManifest(dir)
	if err != nil {
		return nil, err
	}
	if err := checkLinks(dir, m.Parts); err != nil {
		return nil, err
	}
	s, err := openParts(dir, m)
	if err != nil {
		return nil, damaged(dir, err)
	}
	if err := s.checkSample(); err != nil {
		s.Close()
		return nil, damaged(dir, err)
	}
	return s, nil
}

func checkLinks(dir string, parts []string) error {
	for _, name := range parts {
		link := filepath.Join(dir, name)
		target, notALink := os.Readlink(link)
		if _, err := os.Stat(link); notALink == nil && errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the vectors are read from %s, which is gone: put it back, or point the link %s at its new place",
				target, link)
		}
	}
	return nil
}

func openParts(dir string, m Manifest) (*Store, error) {
	var paths []string
	for _, name := range m.Parts {
		paths = append(paths, filepath.Join(dir, name))
	}
	flat, err := faiss.Open(paths...)
	if err != nil {
		return nil, err
	}
	return &Store{m, dir, flat}, nil
}

func (s *Store) checkSample() error {
	if s.flat.Rows != s.Rows || s.flat.Width != s.Width {
		return fmt.Errorf("%s has %d vectors of %d numbers, not %d of %d", s.flat, s.flat.Rows, s.flat.Width, s.Rows, s.Width)
	}
	sum, err := s.sampleCRC()
	if err == nil && sum != s.SampleCRC {
		return fmt.Errorf("%s has changed", s.flat)
	}
	return err
}

func (s *Store) sampleCRC() (sum uint32, err error) {
	err = s.eachOfASample(64, func(vector []float32) { sum = crc32.Update(sum, crc32.IEEETable, faiss.Bytes(vector)) })
	return sum, err
}

func (s *Store) eachOfASample(count int, use func(vector []float32)) error {
	vector := make([]float32, s.Width)
	for _, row := range Spread(s.Rows, count) {
		if err := s.flat.Read(row, vector); err != nil {
			return err
		}
		use(vector)
	}
	return nil
}

// Spread returns up to count of so many rows, evenly from the first to the last.
func Spread(rows, count int) []int {
	chosen := make([]int, min(rows, count))
	for i := range chosen {
		chosen[i] = i * (rows - 1) / max(len(chosen)-1, 1)
	}
	return chosen
}

// IsReadFrom reports whether the vectors lie in these very files.
func (s *Store) IsReadFrom(paths []string) bool {
	return slices.EqualFunc(s.Parts, paths, func(part, path string) bool {
		own, ownErr := os.Stat(filepath.Join(s.dir, part))
		other, otherErr := os.Stat(path)
		return ownErr == nil && otherErr == nil && os.SameFile(own, other)
	})
}

// Close closes the files.
func (s *Store) Close() { s.flat.Close() }

// EachBlock reads all the vectors, so many at a time, into one slice that is used again.
func (s *Store) EachBlock(ctx context.Context, rows int, use func(first int, block []float32) error) error {
	reading := progress.Start("Reading vectors", s.Rows, "")
	defer reading.End()
	sum, err := s.eachBlock(ctx, rows, func(first int, block []float32) error {
		defer reading.Add(len(block) / s.Width)
		return use(first, block)
	})
	if err == nil && !s.IsCoded && sum != s.ScannedCRC {
		return damaged(s.dir, fmt.Errorf("the checksum of %s does not match", s.flat))
	}
	return err
}

func (s *Store) eachBlock(ctx context.Context, rows int, use func(first int, block []float32) error) (sum uint32, err error) {
	buffer := make([]float32, min(rows, s.Rows)*s.Width)
	for first := 0; first < s.Rows; first += rows {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		block := buffer[:min(rows, s.Rows-first)*s.Width]
		if err := s.flat.Read(first, block); err != nil {
			return 0, err
		}
		sum = crc32.Update(sum, crc32.IEEETable, faiss.Bytes(block))
		if err := use(first, block); err != nil {
			return 0, err
		}
	}
	return sum, nil
}

// A Span is some neighbouring rows.
type Span struct{ First, Count int }

// A Match is a row, and its inner product with a query.
type Match struct {
	Row   int
	Score float64
}

// Rescore returns the best of some rows by their stored vectors. Of two that are equal, the earlier comes first.
func (s *Store) Rescore(query []float32, shortlist []Span, top int) ([]Match, error) {
	var matches []Match
	var rows []float32
	for _, span := range shortlist {
		rows = slices.Grow(rows[:0], span.Count*s.Width)[:span.Count*s.Width]
		if err := s.flat.Read(span.First, rows); err != nil {
			return nil, err
		}
		for i := range span.Count {
			matches = append(matches, Match{span.First + i, dot(query, rows[i*s.Width:])})
		}
	}
	SortBestFirst(matches)
	return slices.Clone(matches[:min(top, len(matches))]), nil
}

// SortBestFirst gives a tie to the earlier row.
func SortBestFirst(matches []Match) {
	slices.SortFunc(matches, func(a, b Match) int {
		if a.Score == b.Score {
			return a.Row - b.Row
		}
		return cmp.Compare(b.Score, a.Score)
	})
}

// dot reads as many numbers of b as a has.
func dot(a, b []float32) (sum float64) {
	b = b[:len(a)]
	for i, x := range a {
		sum += float64(x) * float64(b[i])
	}
	return sum
}
