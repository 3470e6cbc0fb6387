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
	"github.com/forage/forage/search"
)

// docs/search.md describes the format. An index takes the lowest version that holds its documents, so that older releases can open it.
const (
	plainVersion   = 2
	bareVersion    = 3 // has a bare title
	formatVersion  = 4 // has a source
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
	BareTitles  bool   `json:"bare_titles,omitempty"` // in version 4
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

func (m manifest) hasBareTitles() bool { return m.Version == bareVersion || m.BareTitles }

// makeRoomFor raises the version as far as a document needs.
func (m *manifest) makeRoomFor(d search.Document) {
	hasBareTitles := m.hasBareTitles() || d.BareTitle
	switch {
	case m.Version == formatVersion || d.Source != "":
		m.Version, m.BareTitles = formatVersion, hasBareTitles
	case hasBareTitles:
		m.Version = bareVersion
	}
}

func (m manifest) checksum() uint32 {
	fields := fmt.Appendf(nil, "%d %d %d %s %s", m.Version, m.Documents, m.Terms, m.Fingerprint, m.Analyzer)
	if m.BareTitles {
		fields = append(fields, " bare"...)
	}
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
