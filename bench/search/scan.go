package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/forage/forage/bench/internal/race"
	"github.com/forage/forage/internal/faiss"
	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/vectors"
	"github.com/forage/forage/model"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

const scanBatch = 256

// compareScans measures the codes' recall on real vectors, and on many more that are drawn like them. It times the latter.
func (b bench) compareScans(ctx context.Context) error {
	real, err := b.encodeReal(ctx)
	if err != nil {
		return err
	}
	stored, err := vectors.ReadManifest(real)
	if err != nil {
		return err
	}
	queries, device, err := b.encodeQuestions(ctx, stored)
	if err != nil {
		return err
	}
	exact, err := b.draw(ctx, filepath.Join(real, stored.Parts[0]))
	if err != nil {
		return err
	}
	if err := codeDrawn(ctx, b.dir); err != nil {
		return err
	}
	if b.results["recall_real"], err = recall(ctx, device, real, queries, exact.Real); err != nil {
		return err
	}
	if b.results["recall_drawn"], err = recall(ctx, device, vectors.In(b.dir), queries, exact.Drawn); err != nil {
		return err
	}
	workers, err := b.race(ctx, job{Kind: "scan", Batch: scanBatch}, "faiss")
	if err != nil {
		return err
	}
	b.results["faiss_memory"] = rounded(float64(workers[1].PeakBytes) / float64(workers[0].PeakBytes))
	fmt.Printf("For %d questions, the codes find %.2f%% of the exact top %d among %d real vectors of %s, and %.2f%% among %d drawn ones.\n",
		len(queries), 100*b.results["recall_real"], top, stored.Rows, stored.Encoder, 100*b.results["recall_drawn"], *size)
	fmt.Printf("A batch of %d queries, over the drawn vectors of %d numbers:\n\n", scanBatch, stored.Width)
	b.printTurns(workers)
	return nil
}

// encodeReal takes up to an hour on two cores. So its index is kept in the cache, and an interrupted run goes on.
func (b bench) encodeReal(ctx context.Context) (dir string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	rows := vectors.Spread(len(b.passages), *realCount)
	index := filepath.Join(cache, "forage", "bench", fmt.Sprint(strings.ReplaceAll(*scannedEncoder, "/", "-"), "-", len(rows)))
	build := func() error {
		if _, err := os.Stat(index); err == nil {
			return nil
		}
		documents := func(yield func(search.Document, error) bool) {
			for _, row := range rows {
				if !yield(search.Document{ID: strconv.Itoa(row), Title: b.passages[row].Title, Text: b.passages[row].Text}, nil) {
					return
				}
			}
		}
		_, err := bm25.Build(ctx, index, documents, bm25.BuildOptions{})
		return err
	}
	m, err := local.New(local.Options{Device: "cpu", Log: os.Stderr})
	if err != nil {
		return "", err
	}
	defer m.Close()
	settings, err := m.Settings(recipe.Set("retriever.encoder", *scannedEncoder), recipe.Set("retriever.scan", "codes"),
		recipe.Set("retriever.pooling", "mean"), recipe.Set("retriever.max_tokens", 256))
	if err != nil {
		return "", err
	}
	_, err = m.AddVectors(ctx, settings, index, nil, build)
	return vectors.In(index), err
}

func (b bench) encodeQuestions(ctx context.Context, stored vectors.Manifest) ([][]float32, *model.Device, error) {
	encoder, device, err := loadEncoder(ctx, stored.Encoder, model.EncoderOptions{Pooling: stored.Pooling, MaxTokens: stored.MaxTokens})
	if err != nil {
		return nil, nil, err
	}
	defer encoder.Close()
	var texts []string
	for _, question := range b.questions {
		texts = append(texts, stored.Query(question))
	}
	queries, _, err := encoder.Encode(ctx, texts)
	if err != nil {
		return nil, nil, err
	}
	file := append(faiss.Header(len(queries), stored.Width), faiss.Bytes(slices.Concat(queries...))...)
	return queries, device, os.WriteFile(filepath.Join(b.dir, "queries.faiss"), file, 0o644)
}

// neighbours are each question's, as FAISS finds them.
type neighbours struct{ Real, Drawn [][]int }

func (b bench) draw(ctx context.Context, real string) (exact neighbours, err error) {
	script := exec.CommandContext(ctx, *python, "-B", "bench/peers/draw_vectors.py", real, b.dir, strconv.Itoa(*size), strconv.Itoa(top))
	script.Stderr = os.Stderr
	if err := script.Run(); err != nil {
		return exact, err
	}
	text, err := os.ReadFile(filepath.Join(b.dir, "exact.json"))
	if err != nil {
		return exact, err
	}
	err = json.Unmarshal(text, &exact)
	return exact, err
}

// codeDrawn imports vectors that have no passages. A row's number stands for its text, and the file for its encoder.
func codeDrawn(ctx context.Context, dir string) error {
	path := filepath.Join(dir, "drawn.faiss")
	flat, err := faiss.Open(path)
	if err != nil {
		return err
	}
	defer flat.Close()
	source := vectors.Source{
		Passage: func(row int) (passage.Passage, error) { return passage.Passage{Text: strconv.Itoa(row)}, nil },
		Encode: func(_ context.Context, texts []string) (found [][]float32, cut int, err error) {
			for _, text := range texts {
				row, _ := strconv.Atoi(text)
				vector := make([]float32, flat.Width)
				if err := flat.Read(row, vector); err != nil {
					return nil, 0, err
				}
				found = append(found, vector)
			}
			return found, 0, nil
		},
	}
	draft, err := vectors.NewDraft(dir, vectors.Manifest{Rows: flat.Rows, Width: flat.Width, IsCoded: true})
	if err != nil {
		return err
	}
	defer draft.Close()
	if err := draft.Import(ctx, source, []string{path}); err != nil {
		return err
	}
	if err := draft.Seal(ctx, func(string, int) (done, end func()) { return func() {}, func() {} }); err != nil {
		return err
	}
	return draft.Publish()
}

func recall(ctx context.Context, device *model.Device, dir string, queries [][]float32, exact [][]int) (float64, error) {
	table, err := model.LoadVectors(ctx, device, dir, "auto")
	if err != nil {
		return 0, err
	}
	defer table.Close()
	found, err := table.Nearest(ctx, queries, top)
	hits := 0
	for i := range found {
		for _, neighbour := range found[i] {
			if slices.Contains(exact[i], neighbour.Row) {
				hits++
			}
		}
	}
	return float64(hits) / float64(top*len(queries)), err
}

func serveScans(ctx context.Context, j job) error {
	flat, err := faiss.Open(filepath.Join(j.Folder, "queries.faiss"))
	if err != nil {
		return err
	}
	numbers := make([]float32, j.Batch*flat.Width)
	if err := flat.Read(0, numbers); err != nil {
		return err
	}
	device, err := openCPU(ctx)
	if err != nil {
		return err
	}
	table, err := model.LoadVectors(ctx, device, vectors.In(j.Folder), "auto")
	if err != nil {
		return err
	}
	queries := slices.Collect(slices.Chunk(numbers, flat.Width))
	return race.Serve(func() error {
		_, err := table.Nearest(ctx, queries, j.Top)
		return err
	})
}
