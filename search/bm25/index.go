// Package bm25 is a full-text index that ranks by Okapi BM25. bleve analyses the text and stores the
// documents. The postings and the scoring are this package's own: bleve's cannot be pruned, and
// what it calls bm25 is another formula.
package bm25

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	mmap "github.com/blevesearch/mmap-go"
	"github.com/blevesearch/vellum"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/forage/forage/search"
)

// Options say how an index is searched. None of them is stored in it.
type Options struct {
	K1, B         float64
	CachedQueries int // 0 for no cache
}

// Defaults has Anserini's k1 and b, which the published Lucene baselines use.
func Defaults() Options { return Options{K1: 0.9, B: 0.4, CachedQueries: 1 << 16} }

// An Index is a memory-mapped, read-only index. It is safe for concurrent use.
type Index struct {
	manifest manifest
	analyzer analyzer
	formula  formula
	cache    *lru.Cache[request, []match] // may be nil

	mu         sync.RWMutex // keeps Close from unmapping what a search is reading
	dictionary *vellum.FST  // nil once closed
	postings   []byte
	store      *store
	closers    []func() error
}

type request struct {
	query string
	top   int
}

var errClosed = errors.New("the index is closed")

// Open checks and opens an index that [Build] wrote. It takes no lock and writes
// nothing there, so any number of processes may share an index.
func Open(dir string, o Options) (*Index, error) {
	if !(o.K1 >= 0 && o.K1 <= 1000 && o.B >= 0 && o.B <= 1) {
		return nil, fmt.Errorf("BM25's k1 must be from 0 to 1000 and b from 0 to 1, not %v and %v", o.K1, o.B)
	}
	m, err := readManifest(dir)
	if err != nil {
		return nil, err
	}
	if m.Version == 1 {
		return openVersion1(dir, m, o)
	}
	x := &Index{manifest: m}
	if err := x.mapFiles(dir); err != nil {
		return nil, errors.Join(err, x.Close())
	}
	flat := o.K1 * (1 - o.B)
	slope := o.K1 * o.B * float64(m.Documents) / float64(max(m.Terms, 1))
	x.formula = newFormula(flat, slope, x.postings[:4*m.Documents])
	if o.CachedQueries > 0 {
		x.cache, _ = lru.New[request, []match](o.CachedQueries) // which refuses only a size below 1
	}
	return x, nil
}

func (x *Index) mapFiles(dir string) (err error) {
	if x.analyzer, err = analyzerNamed(x.manifest.Analyzer); err != nil {
		return err
	}
	if x.store, err = openStore(dir, x.manifest.Parts); err != nil {
		return err
	}
	x.closers = append(x.closers, x.store.close)
	if x.postings, err = x.mapFile(dir, x.manifest.Postings); err != nil {
		return err
	}
	terms, err := x.mapFile(dir, x.manifest.Dictionary)
	if err != nil {
		return err
	}
	x.dictionary, err = vellum.Load(terms)
	return err
}

func (x *Index) mapFile(dir string, f sealed) ([]byte, error) {
	if err := f.check(dir); err != nil {
		return nil, err
	}
	file, err := os.Open(filepath.Join(dir, f.Name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	mapped, err := mmap.Map(file, mmap.RDONLY, 0)
	if err == nil {
		x.closers = append(x.closers, mapped.Unmap)
	}
	return mapped, err
}

// Len returns the number of documents.
func (x *Index) Len() int { return x.manifest.Documents }

// Analyzer names what the index was built with.
func (x *Index) Analyzer() string { return x.manifest.Analyzer }

// Fingerprint returns the hexadecimal SHA-256 of the documents' ids, titles and
// texts, in order.
func (x *Index) Fingerprint() string { return x.manifest.Fingerprint }

// HasBareTitles reports whether any document has [search.Document.BareTitle] set, which the fingerprint does not show.
func (x *Index) HasBareTitles() bool { return x.manifest.hasBareTitles() }

// Search implements [search.Searcher]. Of two documents with equal scores, the
// earlier in the corpus comes first.
func (x *Index) Search(ctx context.Context, query string, top int) ([]search.Hit, error) {
	best, err := x.best(ctx, query, top)
	if err != nil {
		return nil, err
	}
	hits := make([]search.Hit, len(best))
	for i, match := range best {
		hits[i].Score = float64(match.score) / pointsAScore
		if hits[i].Document, err = x.Document(int(match.position)); err != nil {
			return nil, err
		}
	}
	return hits, nil
}

// Positions is Search that returns only where the hits are in the corpus, and so reads no document.
func (x *Index) Positions(ctx context.Context, query string, top int) ([]int, error) {
	best, err := x.best(ctx, query, top)
	positions := make([]int, len(best))
	for i, match := range best {
		positions[i] = int(match.position)
	}
	return positions, err
}

func (x *Index) best(ctx context.Context, query string, top int) ([]match, error) {
	if err := errors.Join(search.Check(query, top), ctx.Err()); err != nil {
		return nil, err
	}
	x.mu.RLock()
	defer x.mu.RUnlock()
	if x.dictionary == nil {
		return nil, errClosed
	}
	return x.matches(ctx, request{query, top})
}

func (x *Index) matches(ctx context.Context, r request) ([]match, error) {
	isCached := x.cache != nil && len(r.query) <= 1024 && r.top <= 100 // so an entry has a bounded size
	if isCached {
		if best, isKnown := x.cache.Get(r); isKnown {
			return best, nil
		}
	}
	cursors, err := x.cursors(r.query)
	if err != nil {
		return nil, err
	}
	best, err := rank(ctx, cursors, r.top)
	if err == nil && isCached {
		x.cache.Add(r, best)
	}
	return best, err
}

// list is empty for a key that the dictionary lacks.
func (x *Index) list(key string) (list, error) {
	head, isKnown, err := x.dictionary.Get([]byte(key))
	if !isKnown || err != nil {
		return list{}, err
	}
	return listAt(x.postings, head), nil
}

// Close waits for running searches and releases the index.
func (x *Index) Close() (err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, release := range x.closers {
		err = errors.Join(err, release())
	}
	x.dictionary = nil
	x.closers = nil
	return err
}
