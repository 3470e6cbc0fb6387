package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/forage/forage/bench/internal/race"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
)

// compareBM25 indexes a large corpus, and times real questions on one core.
func (b bench) compareBM25(ctx context.Context) error {
	if err := writeCorpus(filepath.Join(b.dir, "corpus.jsonl"), b.passages, *size); err != nil {
		return err
	}
	workers, err := b.race(ctx, job{Kind: "bm25", Queries: b.questions}, strings.Fields(*peers)...)
	if err != nil {
		return err
	}
	fmt.Printf("BM25 on %d passages, of which %d are real, and %d questions.\n\n", *size, min(len(b.passages), *size), len(b.questions))
	fmt.Println("| With | A query, ms | Over Forage's | Indexing | Its peak GB | GB on disk |\n|---|---|---|---|---|---|")
	for _, w := range workers {
		var each []float64
		for _, seconds := range w.Seconds {
			each = append(each, 1000*seconds/float64(len(b.questions)))
		}
		fmt.Printf("| %s | %s | %s | %.0f s, %.0f a second | %.2f | %.2f |\n", w.Name, race.Spread(each), race.Spread(w.Over(workers[0])),
			w.Ready, float64(*size)/w.Ready, float64(w.ReadyBytes)/1e9, gigabytesIn(filepath.Join(b.dir, w.Name)))
	}
	fmt.Println()
	return nil
}

func gigabytesIn(dir string) (total float64) {
	entries, _ := os.ReadDir(dir) // bm25s stays in memory
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			total += float64(info.Size()) / 1e9
		}
	}
	return total
}

// serveBM25 indexes on every core, and searches on one.
func serveBM25(ctx context.Context, j job) error {
	dir := filepath.Join(j.Folder, "forage")
	corpus := search.ReadCorpus(search.CorpusOptions{}, filepath.Join(j.Folder, "corpus.jsonl"))
	if _, err := bm25.Build(ctx, dir, corpus, bm25.BuildOptions{}); err != nil {
		return err
	}
	o := bm25.Defaults()
	o.CachedQueries = 0
	index, err := bm25.Open(dir, o)
	if err != nil {
		return err
	}
	runtime.GOMAXPROCS(1)
	return race.Serve(func() error {
		for _, query := range j.Queries {
			if _, err := index.Search(ctx, query, j.Top); err != nil {
				return err
			}
		}
		return nil
	})
}
