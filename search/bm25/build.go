package bm25

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/forage/forage/search"
)

// Build indexes documents into dir, which must be empty or absent, and returns
// their number. It refuses an empty corpus and an id that occurs twice. The
// index appears only when it is whole, and a failure leaves nothing behind.
func Build(ctx context.Context, dir string, documents iter.Seq2[search.Document, error]) (int, error) {
	if err := checkVacant(dir); err != nil {
		return 0, err
	}
	// Renaming is atomic only within one file system, so stay close to dir.
	staging, err := os.MkdirTemp(nearestExisting(dir), ".unfinished-index-")
	if err != nil {
		return 0, fmt.Errorf("cannot write an index to %s: %w", dir, err)
	}
	defer func() { _ = os.RemoveAll(staging) }()

	count, err := writeIndex(ctx, staging, documents)
	if err != nil {
		return 0, err
	}
	if err := publish(staging, dir); err != nil {
		return 0, err
	}
	return count, nil
}

func writeIndex(ctx context.Context, dir string, documents iter.Seq2[search.Document, error]) (int, error) {
	writer := segmentWriter{dir: dir}
	fingerprint := sha256.New()
	positions := map[string]int{}
	for document, err := range documents {
		if err != nil {
			return 0, err
		}
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if earlier, taken := positions[document.ID]; taken {
			return 0, fmt.Errorf("duplicate id %q: documents %d and %d of the corpus both have it", document.ID, earlier+1, len(positions)+1)
		}
		positions[document.ID] = len(positions)
		for _, field := range []string{document.ID, document.Title, document.Text} {
			_, _ = fmt.Fprintf(fingerprint, "%d:%s", len(field), field) // a hash never fails
		}
		if err := writer.add(document); err != nil {
			return 0, err
		}
	}
	count := len(positions)
	if count == 0 {
		return 0, errors.New("the corpus is empty: there is nothing to index")
	}
	if err := writer.finish(ctx); err != nil {
		return 0, err
	}
	return count, manifest{
		Version:     formatVersion,
		Documents:   count,
		Terms:       writer.terms,
		Fingerprint: hex.EncodeToString(fingerprint.Sum(nil)),
	}.write(dir)
}

func checkVacant(dir string) error {
	if dir == "" {
		return errors.New("the index needs a folder")
	}
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot write an index to %s: %w", dir, err)
	}
	if len(entries) > 0 {
		return fmt.Errorf("%s is not empty (it holds %s): choose a new or empty folder", dir, entries[0].Name())
	}
	return nil
}

// nearestExisting returns path, or its nearest ancestor that exists.
func nearestExisting(path string) string {
	for path != filepath.Dir(path) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
		path = filepath.Dir(path)
	}
	return path
}

// publish moves the files and not their folder, since dir may be a mount point
// or a link. The manifest goes last: until then there is no index to open.
func publish(staging, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	segment := filepath.Join(dir, segmentFile)
	if _, err := os.Stat(segment); err == nil {
		return fmt.Errorf("another index was written to %s in the meantime", dir)
	}
	if err := os.Rename(filepath.Join(staging, segmentFile), segment); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(staging, manifestFile), filepath.Join(dir, manifestFile)); err != nil {
		return errors.Join(err, os.Remove(segment))
	}
	return nil
}
