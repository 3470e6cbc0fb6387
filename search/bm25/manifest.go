package bm25

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// An index is a folder of two files.
const (
	formatVersion = 1
	manifestFile  = "index.json"
	segmentFile   = "segment.zap" // one bleve segment, numbered in corpus order
)

// The fields of the segment.
const (
	idField    = "_id"
	titleField = "title"
	textField  = "text"
	termsField = "terms" // title and text together; the only field searched
)

type manifest struct {
	Version     int    `json:"version"`
	Documents   int    `json:"documents"`
	Terms       int64  `json:"terms"` // the sum of the documents' lengths
	Fingerprint string `json:"fingerprint"`
	Checksum    uint32 `json:"checksum"`
}

// checksum covers the segment and the manifest's other fields.
func (m manifest) checksum(dir string) (uint32, error) {
	file, err := os.Open(filepath.Join(dir, segmentFile))
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	sum := crc32.NewIEEE()
	if _, err := io.Copy(sum, file); err != nil {
		return 0, err
	}
	fields := fmt.Appendf(nil, "%d %d %d %s", m.Version, m.Documents, m.Terms, m.Fingerprint)
	return crc32.Update(sum.Sum32(), crc32.IEEETable, fields), nil
}

// write seals the segment that is in dir.
func (m manifest) write(dir string) (err error) {
	if m.Checksum, err = m.checksum(dir); err != nil {
		return err
	}
	content, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, manifestFile), append(content, '\n'), 0o644)
}

// readManifest also checks the whole segment, because bleve trusts its bytes:
// damage would show as a panic or as wrong hits.
func readManifest(dir string) (manifest, error) {
	var m manifest
	content, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return m, fmt.Errorf("no index at %s (build one with forage index): %w", dir, err)
	}
	if err := json.Unmarshal(content, &m); err != nil {
		return m, damaged(dir, fmt.Errorf("%s: %w", manifestFile, err))
	}
	if m.Version > formatVersion {
		return m, fmt.Errorf("the index at %s has format version %d, and this Forage reads version %d: upgrade Forage or build the index again",
			dir, m.Version, formatVersion)
	}
	sum, err := m.checksum(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return m, damaged(dir, err)
	case err == nil && sum != m.Checksum:
		return m, damaged(dir, errors.New("its checksum does not match"))
	}
	return m, err
}

func damaged(dir string, cause error) error {
	return fmt.Errorf("the index at %s is damaged (build it again): %w", dir, cause)
}
