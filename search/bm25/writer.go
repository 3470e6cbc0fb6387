package bm25

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/blevesearch/bleve/v2/document"
	index "github.com/blevesearch/bleve_index_api"
	segment "github.com/blevesearch/scorch_segment_api/v2"
	zap "github.com/blevesearch/zapx/v17"

	"github.com/forage/forage/search"
)

// batchTerms is how many terms are held in memory before they go to disk.
const batchTerms = 250_000

// A segmentWriter writes batches of documents to disk and merges them into one
// segment. It stands in for bleve's own builder, which shuffles each batch,
// where we need a document's number to be its position in the corpus.
type segmentWriter struct {
	dir     string
	batch   []index.Document
	parts   []string // paths of the batches written
	terms   int64    // in all documents so far
	flushed int64    // in the batches written
}

func (w *segmentWriter) add(d search.Document) error {
	terms := document.NewTextFieldCustom(termsField, nil, analyzable(d.Title+"\n"+d.Text), index.IndexField, english)
	terms.Analyze()
	w.terms += int64(terms.AnalyzedLength())
	w.batch = append(w.batch, document.NewDocument(d.ID).
		AddField(storedField(idField, d.ID)).
		AddField(storedField(titleField, d.Title)).
		AddField(storedField(textField, d.Text)).
		AddField(terms))
	if w.terms-w.flushed < batchTerms {
		return nil
	}
	return w.flush()
}

func storedField(name, value string) document.Field {
	return document.NewTextFieldCustom(name, nil, []byte(value), index.StoreField, nil)
}

func (w *segmentWriter) flush() error {
	if len(w.batch) == 0 {
		return nil
	}
	part, _, err := new(zap.ZapPlugin).New(w.batch)
	if err != nil {
		return err
	}
	path := filepath.Join(w.dir, fmt.Sprintf("part-%d.zap", len(w.parts)))
	w.batch, w.parts, w.flushed = nil, append(w.parts, path), w.terms
	return errors.Join(part.(segment.UnpersistedSegment).Persist(path), part.Close())
}

// finish merges the batches, in order, into segmentFile.
func (w *segmentWriter) finish(ctx context.Context) error {
	if err := w.flush(); err != nil {
		return err
	}
	parts := make([]segment.Segment, len(w.parts))
	for i, path := range w.parts {
		part, err := new(zap.ZapPlugin).Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = part.Close() }()
		parts[i] = part
	}
	cancelled := make(chan struct{})
	defer context.AfterFunc(ctx, func() { close(cancelled) })()

	path := filepath.Join(w.dir, segmentFile)
	noDeletions := make([]*roaring.Bitmap, len(parts))
	_, _, err := new(zap.ZapPlugin).Merge(parts, noDeletions, path, cancelled, nil)
	if err := cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	return os.Chmod(path, 0o644) // bleve lets only the owner read it
}
