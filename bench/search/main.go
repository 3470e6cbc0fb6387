// Search sets Forage beside its peers at BM25, at encoding, and at scanning vectors.
// Its last line is JSON: each peer's time over Forage's, FAISS's memory over Forage's, and the codes' recall.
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
	"strings"

	"github.com/forage/forage/bench/internal/race"
	"github.com/forage/forage/search"
)

var (
	kinds          = flag.String("jobs", "bm25 encode scan", "those to run")
	size           = flag.Int("passages", 1_000_000, "the size of the corpus, and the number of vectors that are drawn")
	data           = flag.String("data", "../shared/data", "the folder of the public data")
	python         = flag.String("python", "python3", "the interpreter that has the peers")
	peers          = flag.String("peers", "tantivy bm25s", "those to run at BM25")
	timedEncoder   = flag.String("encoder", "intfloat/e5-small-v2", "the model of the job encode")
	scannedEncoder = flag.String("scan-encoder", "intfloat/e5-base-v2", "the model whose vectors are scanned")
	realCount      = flag.Int("real", math.MaxInt, "the most real passages that it encodes")
	rounds         = flag.Int("rounds", 5, "turns that each side takes")
	jobFile        = flag.String("serve", "", "be Forage's worker for the job in this file")
)

const top = 3

type job struct {
	Kind      string   `json:"kind"`
	Device    string   `json:"device"`
	Precision string   `json:"precision"`
	Folder    string   `json:"folder"` // holds the corpus or the vectors, and takes each side's index
	Top       int      `json:"top"`
	Queries   []string `json:"queries"`
	Encoder   string   `json:"encoder"`
	Texts     []string `json:"texts"`
	Batch     int      `json:"batch"`
}

// jobs has the two sides of each kind.
var jobs = map[string]struct {
	compare func(bench, context.Context) error
	serve   func(context.Context, job) error
}{
	"bm25":   {bench.compareBM25, serveBM25},
	"encode": {bench.compareEncoding, serveEncoding},
	"scan":   {bench.compareScans, serveScans},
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

type bench struct {
	dir       string
	passages  []search.Document
	questions []string
	results   map[string]float64
}

func compare(ctx context.Context) (err error) {
	b := bench{results: map[string]float64{}}
	if b.passages, b.questions, err = readReal(*data); err != nil {
		return err
	}
	if b.dir, err = os.MkdirTemp("", "forage-bench-search"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	fmt.Printf("Medians of %d turns, with the least and the most.\n\n", *rounds)
	for kind := range strings.FieldsSeq(*kinds) {
		sides, isKnown := jobs[kind]
		if !isKnown {
			return fmt.Errorf("there is no job %q", kind)
		}
		if err := sides.compare(b, ctx); err != nil {
			return err
		}
	}
	return json.NewEncoder(os.Stdout).Encode(b.results)
}

// race has Forage and some peers take turns at a job, and records each peer's ratio.
func (b bench) race(ctx context.Context, j job, peers ...string) ([]*race.Worker, error) {
	j.Device, j.Precision, j.Folder, j.Top = "cpu", "float32", b.dir, top
	path := filepath.Join(b.dir, "job.json")
	text, _ := json.Marshal(j) // of plain values
	if err := os.WriteFile(path, text, 0o644); err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	workers := []*race.Worker{{Name: "forage", Process: exec.CommandContext(ctx, self, "-serve", path)}}
	for _, name := range peers {
		process := exec.CommandContext(ctx, *python, "-B", "bench/peers/with_"+name+".py", path)
		process.Env = append(os.Environ(), race.RetainFreedMemory)
		workers = append(workers, &race.Worker{Name: name, Process: process})
	}
	if err := race.TakeTurns(workers, max(*rounds, 1)); err != nil {
		return nil, err
	}
	for _, w := range workers[1:] {
		b.results[w.Name] = rounded(race.Median(w.Over(workers[0])))
	}
	return workers, nil
}

func rounded(ratio float64) float64 { return math.Round(100*ratio) / 100 }

func (bench) printTurns(workers []*race.Worker) {
	fmt.Println("| With | Seconds | Over Forage's | Peak GB |\n|---|---|---|---|")
	for _, w := range workers {
		fmt.Printf("| %s | %s | %s | %.2f |\n", w.Name, race.Spread(w.Seconds), race.Spread(w.Over(workers[0])), float64(w.PeakBytes)/1e9)
	}
	fmt.Println()
}

func serve(ctx context.Context) error {
	text, err := os.ReadFile(*jobFile)
	if err != nil {
		return err
	}
	var j job
	if err := json.Unmarshal(text, &j); err != nil {
		return err
	}
	return jobs[j.Kind].serve(ctx, j)
}
