package bm25

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/blevesearch/bleve/v2/document"
	index "github.com/blevesearch/bleve_index_api"
	segment "github.com/blevesearch/scorch_segment_api/v2"
	zap "github.com/blevesearch/zapx/v17"

	"github.com/forage/forage/search"
)

// The stored fields of a segment.
const (
	idField     = "_id"
	titleField  = "title"
	textField   = "text"
	bareField   = "bare_title" // only where the title is
	sourceField = "source"     // only where there is one
)

// writeSegment keeps the documents in order, which bleve's own builder would not.
func writeSegment(path string, documents []search.Document) error {
	field := func(name, value string) document.Field {
		return document.NewTextFieldCustom(name, nil, []byte(value), index.StoreField, nil)
	}
	batch := make([]index.Document, len(documents))
	for i, d := range documents {
		stored := document.NewDocument(d.ID).
			AddField(field(idField, d.ID)).
			AddField(field(titleField, d.Title)).
			AddField(field(textField, d.Text))
		if d.BareTitle {
			stored.AddField(field(bareField, "1"))
		}
		if d.Source != "" {
			stored.AddField(field(sourceField, d.Source))
		}
		batch[i] = stored
	}
	s, _, err := new(zap.ZapPlugin).New(batch)
	if err != nil {
		return err
	}
	_ = os.Remove(path) // bleve would write over a longer file and leave its end
	err = s.(segment.UnpersistedSegment).Persist(path)
	if err := errors.Join(err, s.Close()); err != nil {
		return err
	}
	return os.Chmod(path, 0o644) // bleve lets only the owner read it
}

// A store reads documents from segments. Each is checked and opened when first needed, so that
// one query does not read a whole corpus.
type store struct {
	ends     []int // the position after each segment's last
	segments []func() (segment.Segment, error)
	opened   []segment.Segment
}

func openStore(dir string, parts []part) (*store, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	s := &store{opened: make([]segment.Segment, len(parts))}
	end := 0
	for i, p := range parts {
		if info, err := os.Stat(filepath.Join(dir, p.Name)); err != nil || info.Size() != p.Bytes {
			return nil, damaged(dir, fmt.Errorf("%s is missing, or has the wrong size", p.Name))
		}
		end += p.Documents
		s.ends = append(s.ends, end)
		open := func() (segment.Segment, error) { return s.openSegment(dir, p, i) }
		s.segments = append(s.segments, sync.OnceValues(open))
	}
	return s, nil
}

func (s *store) openSegment(dir string, p part, number int) (segment.Segment, error) {
	if err := p.check(dir); err != nil {
		return nil, err
	}
	opened, err := new(zap.ZapPlugin).Open(filepath.Join(dir, p.Name))
	if err != nil {
		return nil, err
	}
	s.opened[number] = opened
	return opened, nil
}

func (s *store) document(position int) (search.Document, error) {
	i, _ := slices.BinarySearch(s.ends, position+1)
	opened, err := s.segments[i]()
	if err != nil {
		return search.Document{}, err
	}
	if i > 0 {
		position -= s.ends[i-1]
	}
	return documentIn(opened, position)
}

func documentIn(s segment.Segment, number int) (d search.Document, err error) {
	err = s.VisitStoredFields(uint64(number), func(field string, _ byte, value []byte, _ []uint64) bool {
		switch field {
		case idField:
			d.ID = string(value)
		case titleField:
			d.Title = string(value)
		case textField:
			d.Text = string(value)
		case bareField:
			d.BareTitle = true
		case sourceField:
			d.Source = string(value)
		}
		return true
	})
	return d, err
}

func (s *store) close() (err error) {
	for _, opened := range s.opened {
		if opened != nil {
			err = errors.Join(err, opened.Close())
		}
	}
	return err
}
