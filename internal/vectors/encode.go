package vectors

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/internal/faiss"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/whole"
)

// A receipt says how far encoding has come. It is written once those rows are on the disk.
type receipt struct {
	Encoding  Encoding
	Corpus    string
	Rows, Cut int
	CRC       uint32 // of those rows
}

func (d *Draft) receiptPath() string { return filepath.Join(d.work, "encoded.json") }

func (d *Draft) encodedPath() string { return filepath.Join(d.work, "encoded", "flat.faiss") }

// Encoded reports on a draft's encoding.
type Encoded struct {
	Resumed int // rows that an earlier draft had finished
	Cut     int // passages that were longer than the limit
}

// Encode encodes the rows that an earlier draft has not, and saves its work after every chunk of so many.
func (d *Draft) Encode(ctx context.Context, from Source, chunk int, begin Progress) (_ Encoded, err error) {
	d.Dir = filepath.Dir(d.encodedPath())
	d.Parts = []string{filepath.Base(d.encodedPath())}
	file, saved, err := d.openToResume()
	if err != nil {
		return Encoded{}, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	resumed := saved.Rows
	done, end := begin("Encoding", d.Rows-resumed)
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

// openToResume cuts the file back to its receipt.
func (d *Draft) openToResume() (*os.File, receipt, error) {
	if err := os.MkdirAll(d.Dir, 0o755); err != nil {
		return nil, receipt{}, err
	}
	saved, err := d.readReceipt()
	if err != nil {
		return nil, saved, err
	}
	file, err := os.OpenFile(d.encodedPath(), os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return nil, saved, err
	}
	_, err = file.Write(faiss.Header(d.Rows, d.Width))
	if err := errors.Join(err, file.Truncate(d.offsetOf(saved.Rows))); err != nil {
		return nil, saved, errors.Join(err, file.Close())
	}
	return file, saved, nil
}

// OtherWork is the error for an unfinished build with another encoding, which may have taken days and so is not written over.
type OtherWork struct {
	Encoding
	Rows int
	Dir  string
}

func (o *OtherWork) Error() string { return o.Dir + " holds an unfinished build with another encoding" }

// readReceipt checks any earlier work against its receipt.
func (d *Draft) readReceipt() (receipt, error) {
	text, err := os.ReadFile(d.receiptPath())
	if errors.Is(err, fs.ErrNotExist) {
		return receipt{Encoding: d.Encoding, Corpus: d.Corpus}, nil
	}
	var saved receipt
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err == nil && saved.Encoding.Anywhere() != d.Anywhere() {
		return saved, &OtherWork{saved.Encoding, saved.Rows, d.work}
	}
	if err == nil {
		err = d.checkSaved(saved)
	}
	if err != nil {
		return saved, fmt.Errorf("the unfinished build in %s cannot go on, so remove that folder: %w", d.work, err)
	}
	return saved, nil
}

func (d *Draft) checkSaved(saved receipt) error {
	if saved.Corpus != d.Corpus {
		return errors.New("it is of another corpus")
	}
	file, err := os.Open(d.encodedPath())
	if err != nil {
		return err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	size := d.offsetOf(saved.Rows) - d.offsetOf(0)
	checking := progress.Start("Checking the earlier vectors", int(size), progress.Bytes)
	defer checking.End()
	_, err = io.Copy(io.MultiWriter(sum, checking), io.NewSectionReader(file, d.offsetOf(0), size))
	if err == nil && sum.Sum32() != saved.CRC {
		return errors.New("the checksum of its vectors does not match")
	}
	return err
}

func (d *Draft) offsetOf(row int) int64 { return faiss.HeaderSize + 4*int64(row)*int64(d.Width) }

func (d *Draft) save(file *os.File, saved *receipt, vectors [][]float32, cut int) error {
	data := faiss.Bytes(slices.Concat(vectors...))
	if _, err := file.WriteAt(data, d.offsetOf(saved.Rows)); err != nil {
		return err
	}
	if err := file.Sync(); err != nil {
		return err
	}
	saved.Rows += len(vectors)
	saved.Cut += cut
	saved.CRC = crc32.Update(saved.CRC, crc32.IEEETable, data)
	text, err := json.Marshal(saved)
	if err != nil {
		return err
	}
	return whole.Replace(d.receiptPath(), text)
}
