// Package vectors stores a vector for each passage of an index, in a folder of its own within the index's.
// docs/dense.md describes the format.
package vectors

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
)

const (
	formatVersion = 1
	folder        = "vectors"
	manifestFile  = "vectors.json"
	codesFile     = "codes.bin"
)

// In returns the folder of an index's vectors.
func In(index string) string { return filepath.Join(index, folder) }

// NeedCodes reports whether so many vectors are too large to be scanned as they are.
func NeedCodes(rows, width int) bool { return 4*int64(rows)*int64(width) > 2e9 }

// A Manifest describes stored vectors.
type Manifest struct {
	Version int `json:"version"`
	Encoding
	Corpus  string   `json:"corpus"` // the index's fingerprint
	Rows    int      `json:"rows"`
	Width   int      `json:"width"`
	Parts   []string `json:"parts"` // of the FAISS file
	IsCoded bool     `json:"coded"`

	ScannedCRC uint32 `json:"scanned_crc"` // of the codes or, if there are none, of all the vectors
	SampleCRC  uint32 `json:"sample_crc"`  // of a few vectors, since 65 GB cannot be read at every start
	Checksum   uint32 `json:"checksum"`
}

func (m Manifest) checksum() uint32 {
	fields := fmt.Appendf(nil, "%d %q %s %s %q %q %s %d", m.Version, m.Encoder, m.Fingerprint, m.Pooling, m.QueryPrefix, m.PassagePrefix,
		m.Layout, m.MaxTokens)
	fields = fmt.Appendf(fields, " %s %d %d %q %t %d %d", m.Corpus, m.Rows, m.Width, m.Parts, m.IsCoded, m.ScannedCRC, m.SampleCRC)
	return crc32.ChecksumIEEE(fields)
}

func (m Manifest) write(dir string) error {
	m.Version = formatVersion
	m.Checksum = m.checksum()
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, manifestFile), append(text, '\n'), 0o644)
}

// ErrNone says that a folder of vectors does not exist.
var ErrNone = errors.New("it has no vectors")

// ReadManifest describes the vectors in a folder.
func ReadManifest(dir string) (m Manifest, err error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return m, ErrNone
	}
	text, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return m, damaged(dir, err)
	}
	err = json.Unmarshal(text, &m)
	switch {
	case m.Version > formatVersion:
		return m, fmt.Errorf("the vectors in %s have format version %d, and this Forage reads up to version %d: upgrade Forage",
			dir, m.Version, formatVersion)
	case err != nil:
		return m, damaged(dir, fmt.Errorf("%s: %w", manifestFile, err))
	case m.Checksum != m.checksum():
		return m, damaged(dir, fmt.Errorf("the checksum of %s does not match", manifestFile))
	}
	return m, nil
}

func damaged(dir string, cause error) error {
	return fmt.Errorf("the vectors in %s are damaged (remove that folder, and add them again with forage index): %w", dir, cause)
}
