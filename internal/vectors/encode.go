package vectors

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/internal/faiss"
	"github.com/forage/forage/internal/whole"
)

// A receipt says how far encoding has come. It is written once those rows are on the disk.
type receipt struct {
	Encoding  Encoding
	Corpus    string
	Rows, Cut int
}

func (d *Draft) receiptPath() string { return filepath.Join(d.work, "encoded.json") }

// Encoded reports on a draft's encoding.
type Encoded struct {
	Resumed int // rows that an earlier draft had finished
	Cut     int // passages that were longer than the limit
}

// Encode encodes the rows that an earlier draft has not, and saves its work after every chunk of so many.
func (d *Draft) Encode(ctx context.Context, from Source, chunk int, progress Progress) (_ Encoded, err error) {
	d.Dir = filepath.Join(d.work, "encoded")
	d.Parts = []string{"flat.faiss"}
	file, saved, err := d.openToResume()
	if err != nil {
		return Encoded{}, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	resumed := saved.Rows
	done, end := progress("Encoding", d.Rows-resumed)
	defer end()

	// Two chunks are under way, so that one is read and tokenised while the device has the other.
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(2)
	earlier := make(chan struct{})
	close(earlier)
	for first := resumed; first < d.Rows && working.Err() == nil; first += chunk {
		turn, later := earlier, make(chan struct{})
		earlier = later
		workers.Go(func() error {
			vectors, cut, err := d.encodeRows(working, from, countFrom(first, min(chunk, d.Rows-first)))
			if err != nil {
				return err
			}
			select {
			case <-turn:
			case <-working.Done():
				return working.Err()
			}
			if err := d.save(file, &saved, vectors, cut); err != nil {
				return err
			}
			for range vectors {
				done()
			}
			close(later)
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return Encoded{}, err
	}
	return Encoded{resumed, saved.Cut}, ctx.Err()
}

func countFrom(first, count int) []int {
	rows := make([]int, count)
	for i := range rows {
		rows[i] = first + i
	}
	return rows
}

// openToResume cuts the file back to its receipt, or starts it anew if that is of other work.
func (d *Draft) openToResume() (*os.File, receipt, error) {
	if err := os.MkdirAll(d.Dir, 0o755); err != nil {
		return nil, receipt{}, err
	}
	path := filepath.Join(d.Dir, d.Parts[0])
	saved, err := d.usableReceipt(path)
	if err != nil {
		return nil, saved, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return nil, saved, err
	}
	_, err = file.Write(faiss.Header(d.Rows, d.Width))
	if err := errors.Join(err, file.Truncate(d.offsetOf(saved.Rows))); err != nil {
		return nil, saved, errors.Join(err, file.Close())
	}
	return file, saved, nil
}

// usableReceipt removes one that is not, before its file is written over.
func (d *Draft) usableReceipt(path string) (receipt, error) {
	fresh := receipt{Encoding: d.Anywhere(), Corpus: d.Corpus}
	var saved receipt
	text, _ := os.ReadFile(d.receiptPath()) // without which nothing is resumed
	isOurs := json.Unmarshal(text, &saved) == nil && saved.Encoding == fresh.Encoding && saved.Corpus == fresh.Corpus
	if info, err := os.Stat(path); isOurs && err == nil && info.Size() >= d.offsetOf(saved.Rows) {
		return saved, nil
	}
	return fresh, os.RemoveAll(d.receiptPath())
}

func (d *Draft) offsetOf(row int) int64 { return faiss.HeaderSize + 4*int64(row)*int64(d.Width) }

func (d *Draft) save(file *os.File, saved *receipt, vectors [][]float32, cut int) error {
	if _, err := file.WriteAt(faiss.Bytes(slices.Concat(vectors...)), d.offsetOf(saved.Rows)); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	saved.Rows += len(vectors)
	saved.Cut += cut
	text, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return whole.Replace(d.receiptPath(), text)
}
