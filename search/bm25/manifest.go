package bm25

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/progress"
)

// docs/search.md describes the format.
const (
	formatVersion  = 3
	plainVersion   = 2 // for an index with no bare title, which older releases can then open
	manifestFile   = "index.json"
	postingsFile   = "postings.bin"
	dictionaryFile = "terms.fst"
)

type manifest struct {
	Version     int    `json:"version"`
	Documents   int    `json:"documents"`
	Terms       int64  `json:"terms"` // the sum of the documents' lengths
	Fingerprint string `json:"fingerprint"`
	Analyzer    string `json:"analyzer"`
	Dictionary  sealed `json:"dictionary"`
	Postings    sealed `json:"postings"`
	Parts       []part `json:"parts"`
	Checksum    uint32 `json:"checksum"`
}

// A part is a segment of documents.
type part struct {
	sealed
	Documents int `json:"documents"`
}

// A sealed file is checked before it is mapped, since damage would show as a panic or as wrong hits.
type sealed struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	CRC   uint32 `json:"crc"`
}

func seal(dir, name string) (sealed, error) {
	file, err := os.Open(filepath.Join(dir, name))
	if err != nil {
		return sealed{}, err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	size, err := progress.Copy("Checking "+name, sum, file)
	return sealed{name, size, sum.Sum32()}, err
}

func (s sealed) check(dir string) error {
	switch found, err := seal(dir, s.Name); {
	case errors.Is(err, fs.ErrNotExist):
		return damaged(dir, err)
	case err == nil && found != s:
		return damaged(dir, fmt.Errorf("the checksum of %s does not match", s.Name))
	default:
		return err
	}
}

func (m manifest) checksum() uint32 {
	fields := fmt.Appendf(nil, "%d %d %d %s %s", m.Version, m.Documents, m.Terms, m.Fingerprint, m.Analyzer)
	for _, p := range append([]part{{sealed: m.Dictionary}, {sealed: m.Postings}}, m.Parts...) {
		fields = fmt.Appendf(fields, " %s %d %d %d", p.Name, p.Bytes, p.CRC, p.Documents)
	}
	return crc32.ChecksumIEEE(fields)
}

func writeJSON(path string, value any) error {
	content, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(content, '\n'), 0o644)
}

func readManifest(dir string) (m manifest, err error) {
	content, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return m, fmt.Errorf("no index at %s (build one with forage index): %w", dir, err)
	}
	err = json.Unmarshal(content, &m)
	switch {
	case m.Version > formatVersion:
		return m, fmt.Errorf("the index at %s has format version %d, and this Forage reads up to version %d: "+
			"upgrade Forage or build the index again", dir, m.Version, formatVersion)
	case err != nil:
		return m, damaged(dir, fmt.Errorf("%s: %w", manifestFile, err))
	case m.Version != 1 && m.Checksum != m.checksum():
		return m, damaged(dir, fmt.Errorf("the checksum of %s does not match", manifestFile))
	}
	return m, nil
}

func damaged(dir string, cause error) error {
	return fmt.Errorf("the index at %s is damaged (build it again): %w", dir, cause)
}
