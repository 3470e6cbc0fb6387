// Search indexes a large corpus with Forage and its peers, and times real questions on one core.
// Its last line is JSON: each peer's time over Forage's.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/forage/forage/bench/internal/race"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
)

var (
	size    = flag.Int("passages", 1_000_000, "the size of the corpus")
	data    = flag.String("data", "../shared/data", "the folder of the public data")
	python  = flag.String("python", "python3", "the interpreter that has the peers")
	peers   = flag.String("peers", "tantivy bm25s", "those to run")
	rounds  = flag.Int("rounds", 5, "turns that each side takes")
	jobFile = flag.String("serve", "", "be Forage's worker for the job in this file")
)

type job struct {
	Device  string   `json:"device"`
	Folder  string   `json:"folder"` // holds corpus.jsonl, and takes each side's index
	Queries []string `json:"queries"`
	Top     int      `json:"top"`
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	run := compare
	if *jobFile != "" {
		run = serve
	}
	err := run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "search:", err)
		os.Exit(1)
	}
}

func compare(ctx context.Context) error {
	real, questions, err := readReal(*data)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "forage-bench-search")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "job.json")
	text, _ := json.Marshal(job{"cpu", dir, questions, 3}) // of plain values
	if err := os.WriteFile(path, text, 0o644); err != nil {
		return err
	}
	if err := writeCorpus(filepath.Join(dir, "corpus.jsonl"), real, *size); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	workers := []*race.Worker{{Name: "forage", Process: exec.CommandContext(ctx, self, "-serve", path)}}
	for name := range strings.FieldsSeq(*peers) {
		process := exec.CommandContext(ctx, *python, "-B", "bench/peers/with_"+name+".py", path)
		workers = append(workers, &race.Worker{Name: name, Process: process})
	}
	if err := race.TakeTurns(workers, max(*rounds, 1)); err != nil {
		return err
	}

	fmt.Printf("%d passages, of which %d are real, and %d questions. Medians of %d turns, with the least and the most.\n\n",
		*size, min(len(real), *size), len(questions), *rounds)
	fmt.Println("| With | A query, ms | Over Forage's | Indexing | Its peak GB | GB on disk |\n|---|---|---|---|---|---|")
	ratios := map[string]float64{}
	for i, w := range workers {
		var each []float64
		for _, seconds := range w.Seconds {
			each = append(each, 1000*seconds/float64(len(questions)))
		}
		over := w.Over(workers[0])
		if i > 0 {
			ratios[w.Name] = math.Round(100*race.Median(over)) / 100
		}
		fmt.Printf("| %s | %s | %s | %.0f s, %.0f a second | %.2f | %.2f |\n", w.Name, race.Spread(each), race.Spread(over),
			w.Ready, float64(*size)/w.Ready, float64(w.ReadyBytes)/1e9, gigabytesIn(filepath.Join(dir, w.Name)))
	}
	fmt.Println()
	return json.NewEncoder(os.Stdout).Encode(ratios)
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

// serve indexes on every core, and searches on one.
func serve(ctx context.Context) error {
	text, err := os.ReadFile(*jobFile)
	if err != nil {
		return err
	}
	var j job
	if err := json.Unmarshal(text, &j); err != nil {
		return err
	}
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
