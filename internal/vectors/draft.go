package vectors

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/whole"
)

// A Draft is vectors that are being added to an index. They are filled by Encode or Import, sealed, and then published,
// until when the index has none.
type Draft struct {
	Manifest
	Dir string // where they are meanwhile

	index, work string
	lock        *flock.Flock
}

// A Source is a corpus and its encoder.
type Source struct {
	Passage func(row int) (passage.Passage, error)
	// Encode also counts the texts that were cut to the limit. It is called from two goroutines at once.
	Encode func(ctx context.Context, texts []string) (vectors [][]float32, cut int, err error)
}

// Progress is told of a long piece of work. Then done is called after each item, and end once the work is over.
type Progress func(title string, items int) (done, end func())

// NewDraft takes a manifest with the encoding, the corpus and the sizes, and keeps other writers out until Close.
func NewDraft(index string, m Manifest) (*Draft, error) {
	d := &Draft{Manifest: m, index: index, work: filepath.Join(index, ".unfinished-vectors")}
	if err := os.MkdirAll(d.work, 0o755); err != nil {
		return nil, fmt.Errorf("cannot add vectors to %s: %w", index, err)
	}
	d.lock = flock.New(filepath.Join(d.work, "lock"))
	isOurs, err := d.lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !isOurs {
		return nil, fmt.Errorf("another process is adding vectors to %s: wait for it", index)
	}
	return d, nil
}

func (d *Draft) encodeRows(ctx context.Context, from Source, rows []int) (vectors [][]float32, cut int, err error) {
	texts := make([]string, len(rows))
	for i, row := range rows {
		p, err := from.Passage(row)
		if err != nil {
			return nil, 0, err
		}
		texts[i] = d.Passage(p)
	}
	return from.Encode(ctx, texts)
}

// Seal reads every vector, writes any codes, and makes Dir a folder that Open takes.
func (d *Draft) Seal(ctx context.Context, progress Progress) error {
	s, err := openParts(d.Dir, d.Manifest)
	if err != nil {
		return err
	}
	defer s.Close()
	if d.SampleCRC, err = s.sampleCRC(); err != nil {
		return err
	}
	seal := s.checkAll
	if d.IsCoded {
		seal = s.makeCodes
	}
	if d.ScannedCRC, err = seal(ctx, progress); err != nil {
		return err
	}
	return d.write(d.Dir)
}

func (s *Store) checkAll(ctx context.Context, progress Progress) (uint32, error) {
	done, end := progress("Checking vectors", s.Rows)
	defer end()
	_ = os.Remove(filepath.Join(s.dir, codesFile)) // which a build with other settings may have left
	return s.eachUnitVector(ctx, func([]float32) error {
		done()
		return nil
	})
}

func (s *Store) makeCodes(ctx context.Context, progress Progress) (uint32, error) {
	done, end := progress("Making codes", s.Rows)
	defer end()
	file, err := os.Create(filepath.Join(s.dir, codesFile))
	if err != nil {
		return 0, err
	}
	sum, err := s.writeCodes(ctx, file, done)
	return sum, errors.Join(err, file.Close())
}

// Publish moves the vectors into the index.
func (d *Draft) Publish() error {
	if err := whole.Finish(d.Dir, In(d.index)); err != nil {
		return err
	}
	return os.RemoveAll(d.work)
}

// Close leaves only what has been encoded and not published, for the next draft.
func (d *Draft) Close() {
	if _, err := os.Stat(d.receiptPath()); err != nil {
		_ = os.RemoveAll(d.work) // a failure leaves only a hidden folder
	}
	_ = d.lock.Close()
}
