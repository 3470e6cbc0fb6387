package bm25

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/search"
)

// BuildOptions say how an index is built. All may be left out.
type BuildOptions struct {
	Analyzer string                  // english, the default, cjk or plain
	Merging  func(done, total int64) // reports on the last phase, which follows the last document

	batchBytes int
}

// Build indexes documents into dir, which must be empty or absent, and returns their number.
// It refuses an empty corpus and an id that occurs twice. The index appears only when it is whole.
// A build that fails or is killed keeps its finished batches, and the next one uses those that still match.
func Build(ctx context.Context, dir string, documents iter.Seq2[search.Document, error], o BuildOptions) (int, error) {
	o.Analyzer = cmp.Or(o.Analyzer, "english")
	o.batchBytes = cmp.Or(o.batchBytes, 40<<20)
	if o.Merging == nil {
		o.Merging = func(int64, int64) {}
	}
	a, err := analyzerNamed(o.Analyzer)
	if err != nil {
		return 0, err
	}
	s, err := stage(dir)
	if err != nil {
		return 0, err
	}
	b := builder{BuildOptions: o, dir: s.dir, analyzer: a}
	m, err := b.build(ctx, documents)
	if err == nil {
		err = s.publish(m)
	}
	if err = s.leave(err); err != nil {
		return 0, err
	}
	return m.Documents, nil
}

type builder struct {
	BuildOptions
	dir      string
	analyzer analyzer
	batches  []*batch
}

// A batch is the unit of work, and of resuming. It is saved beside its two files once they are whole.
type batch struct {
	Source string // the format, the analyzer, the fingerprint of the corpus up to its end, and in version 4 its marks
	Part   part
	Run    sealed

	number, first int
}

func (b *builder) build(ctx context.Context, documents iter.Seq2[search.Document, error]) (m manifest, err error) {
	m = manifest{Version: plainVersion, Analyzer: b.Analyzer}
	workers, working := errgroup.WithContext(ctx)
	workers.SetLimit(runtime.GOMAXPROCS(0))
	err = b.read(working, documents, workers, &m)
	workerErr := workers.Wait()
	if err := cmp.Or(workerErr, err); err != nil { // a worker's failure shows in read only as a cancellation
		return m, err
	}
	if m.Documents == 0 {
		return m, errors.New("the corpus is empty: there is nothing to index")
	}
	if m.Terms, err = merge(ctx, b.dir, b.batches, b.Merging); err != nil {
		return m, err
	}
	for _, done := range b.batches {
		m.Parts = append(m.Parts, done.Part)
	}
	if m.Dictionary, err = seal(b.dir, dictionaryFile); err != nil {
		return m, err
	}
	if m.Postings, err = seal(b.dir, postingsFile); err != nil {
		return m, err
	}
	m.Checksum = m.checksum()
	return m, nil
}

// read cuts the corpus into batches. It waits while every worker is busy, which bounds the memory.
func (b *builder) read(ctx context.Context, documents iter.Seq2[search.Document, error], workers *errgroup.Group, m *manifest) error {
	const overhead = 200 // bytes, of a document in a batch
	var held []search.Document
	var fields []byte
	size := 0
	fingerprint := sha256.New()
	for d, err := range documents {
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if m.Documents+len(held) == math.MaxInt32 {
			return fmt.Errorf("an index holds at most %d documents", math.MaxInt32)
		}
		fields = fmt.Appendf(fields[:0], "%d:%s%d:%s%d:%s", len(d.ID), d.ID, len(d.Title), d.Title, len(d.Text), d.Text)
		fingerprint.Write(fields)
		m.makeRoomFor(d)
		held = append(held, d)
		size += len(fields) + overhead
		if size >= b.batchBytes {
			b.startBatch(workers, m, held, fingerprint.Sum(nil))
			held, size = nil, 0
		}
	}
	if len(held) > 0 {
		b.startBatch(workers, m, held, fingerprint.Sum(nil))
	}
	return nil
}

// startBatch counts the documents in the manifest, and has a worker write them. fingerprint is of the corpus up to their end.
func (b *builder) startBatch(workers *errgroup.Group, m *manifest, documents []search.Document, fingerprint []byte) {
	m.Fingerprint = fmt.Sprintf("%x", fingerprint)
	next := &batch{
		Source: fmt.Sprintln(m.Version, b.Analyzer, m.Fingerprint),
		number: len(b.batches),
		first:  m.Documents,
	}
	if m.Version == formatVersion {
		next.Source += marksOf(documents)
	}
	b.batches = append(b.batches, next)
	m.Documents += len(documents)
	workers.Go(func() error { return b.write(next, documents) })
}

// marksOf sums up what is stored of the documents and is not in the fingerprint.
func marksOf(documents []search.Document) string {
	sum := sha256.New()
	for _, d := range documents {
		fmt.Fprintf(sum, "%t %q", d.BareTitle, d.Source)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func receiptFile(number int) string { return fmt.Sprintf("batch-%05d.json", number) }

// savedAs returns the batch that an earlier build finished in next's place, if it has the same documents and its files are intact.
func (b *builder) savedAs(next *batch, documents int) (saved batch, isUsable bool) {
	text, err := os.ReadFile(filepath.Join(b.dir, receiptFile(next.number)))
	if err != nil || json.Unmarshal(text, &saved) != nil {
		return saved, false
	}
	if saved.Source != next.Source || saved.Part.Documents != documents {
		return saved, false
	}
	return saved, saved.Part.check(b.dir) == nil && saved.Run.check(b.dir) == nil
}

func (b *builder) write(next *batch, documents []search.Document) (err error) {
	if saved, isUsable := b.savedAs(next, len(documents)); isUsable {
		next.Part, next.Run = saved.Part, saved.Run
		return nil
	}
	segment := fmt.Sprintf("documents-%05d.zap", next.number)
	run := fmt.Sprintf("batch-%05d.run", next.number)
	if err := writeSegment(filepath.Join(b.dir, segment), documents); err != nil {
		return err
	}
	if err := writeRun(filepath.Join(b.dir, run), b.analyzer, documents, next.first); err != nil {
		return err
	}
	next.Part.Documents = len(documents)
	if next.Part.sealed, err = seal(b.dir, segment); err != nil {
		return err
	}
	if next.Run, err = seal(b.dir, run); err != nil {
		return err
	}
	return writeJSON(filepath.Join(b.dir, receiptFile(next.number)), next)
}
