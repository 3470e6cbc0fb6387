package bm25

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"

	zap "github.com/blevesearch/zapx/v17"

	"github.com/forage/forage/search"
)

// openVersion1 indexes the documents of one bleve segment anew, in a temporary folder.
func openVersion1(dir string, m manifest, o Options) (*Index, error) {
	file, err := seal(dir, "segment.zap")
	if err != nil {
		return nil, damaged(dir, err)
	}
	fields := fmt.Appendf(nil, "%d %d %d %s", m.Version, m.Documents, m.Terms, m.Fingerprint)
	if crc32.Update(file.CRC, crc32.IEEETable, fields) != m.Checksum {
		return nil, damaged(dir, errors.New("its checksum does not match"))
	}
	old, err := new(zap.ZapPlugin).Open(filepath.Join(dir, file.Name))
	if err != nil {
		return nil, err
	}
	defer old.Close()
	scratch, err := os.MkdirTemp("", "forage-index-")
	if err != nil {
		return nil, err
	}
	remove := func() error { return os.RemoveAll(scratch) }
	documents := func(yield func(search.Document, error) bool) {
		for i := range m.Documents {
			if !yield(documentIn(old, i)) {
				return
			}
		}
	}
	if _, err := Build(context.Background(), scratch, documents, BuildOptions{}); err != nil {
		return nil, errors.Join(err, remove())
	}
	x, err := Open(scratch, o)
	if err != nil {
		return nil, errors.Join(err, remove())
	}
	x.closers = append(x.closers, remove)
	return x, nil
}
