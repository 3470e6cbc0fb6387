// Package bm25 is a full-text index that ranks by Okapi BM25. It uses bleve's
// text analysis and segment files, and does its own scoring, because what bleve
// calls bm25 is another formula.
package bm25

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"

	segment "github.com/blevesearch/scorch_segment_api/v2"
	zap "github.com/blevesearch/zapx/v17"

	"github.com/forage/forage/search"
)

// An Index is a memory-mapped, read-only index. It is safe for concurrent use.
type Index struct {
	manifest manifest

	mu      sync.RWMutex    // keeps Close from unmapping what a search is reading
	segment segment.Segment // nil once closed

	listing sync.Mutex
	titles  []titled // sorted; nil until first needed
}

// Open checks and opens an index that [Build] wrote. It takes no lock and writes
// nothing, so any number of processes may share an index.
func Open(dir string) (*Index, error) {
	m, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	s, err := new(zap.ZapPlugin).Open(filepath.Join(dir, segmentFile))
	if err != nil {
		return nil, fmt.Errorf("cannot open the index at %s: %w", dir, err)
	}
	return &Index{manifest: m, segment: s}, nil
}

// Len returns the number of documents.
func (x *Index) Len() int { return x.manifest.Documents }

// Fingerprint returns the hexadecimal SHA-256 of the documents' ids, titles and
// texts, in order.
func (x *Index) Fingerprint() string { return x.manifest.Fingerprint }

// Search implements [search.Searcher]. Of two documents with equal scores, the
// earlier in the corpus comes first.
func (x *Index) Search(ctx context.Context, query string, top int) ([]search.Hit, error) {
	if top < 1 {
		return nil, fmt.Errorf("a search must ask for at least 1 document, not %d", top)
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.segment == nil {
		return nil, errClosed
	}
	best, err := x.rank(ctx, query, top)
	if err != nil {
		return nil, err
	}
	hits := make([]search.Hit, len(best))
	for i, match := range best {
		hits[i].Score = match.score
		if hits[i].Document, err = x.document(match.position); err != nil {
			return nil, err
		}
	}
	return hits, nil
}

func (x *Index) document(position uint64) (search.Document, error) {
	var d search.Document
	err := x.segment.VisitStoredFields(position, func(field string, _ byte, value []byte, _ []uint64) bool {
		switch field {
		case idField:
			d.ID = string(value)
		case titleField:
			d.Title = string(value)
		case textField:
			d.Text = string(value)
		}
		return true
	})
	return d, err
}

// Close waits for running searches and releases the index.
func (x *Index) Close() error {
	x.mu.Lock()
	defer x.mu.Unlock()
	s := x.segment
	if s == nil {
		return nil
	}
	x.segment = nil
	return s.Close()
}
