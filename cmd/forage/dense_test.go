package main

import (
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/remote"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

const (
	faissFiles  = "../../model/testdata/flat-index/"
	tinyEncoder = "../../model/testdata/bert"
)

// expectFAISSsHits asks for them all in one request to /retrieve, so that they share a pass.
func expectFAISSsHits(t *testing.T, index string) {
	var want []struct {
		Query  string
		Rows   []int
		Scores []float64
	}
	check(t, json.Unmarshal([]byte(golden.Read(t, faissFiles+"hits.json")), &want))
	m, err := local.New(local.Options{Device: "cpu", Opened: openedDevice})
	check(t, err)
	defer m.Close()
	settings, err := m.Settings(recipe.Set("retriever.mode", "dense"), recipe.Set("retriever.encoder", tinyEncoder))
	check(t, err)
	corpus, err := m.Corpus(t.Context(), settings, index)
	check(t, err)
	routes := http.NewServeMux()
	remote.Handle(routes, corpus.Searcher, 5)

	var queries []string
	for _, w := range want {
		queries = append(queries, w.Query)
	}
	body, err := json.Marshal(map[string]any{"queries": queries, "return_scores": true})
	check(t, err)
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/retrieve", strings.NewReader(string(body)))
	request.Header.Set("Content-Type", "application/json")
	reply := httptest.NewRecorder()
	routes.ServeHTTP(reply, request)
	var got struct {
		Result [][]struct {
			Document search.Document
			Score    float64
		}
	}
	if err := json.Unmarshal(reply.Body.Bytes(), &got); err != nil || len(got.Result) != len(want) {
		t.Fatalf("the reply is %s", reply.Body)
	}
	for i, w := range want {
		for rank, row := range w.Rows {
			if hit := got.Result[i][rank]; hit.Document.ID != strconv.Itoa(row) || math.Abs(hit.Score-w.Scores[rank]) > 1e-5 {
				t.Errorf("hit %d of %q is %+v, where FAISS has %d at %v", rank+1, w.Query, hit, row, w.Scores[rank])
			}
		}
	}
}

func TestSearchR1sFilesGiveFAISSsHits(t *testing.T) {
	shareDevice(t, false)
	const parts = " --vectors " + faissFiles + "part_aa " + faissFiles + "part_ab"
	ways := map[string]string{"imported": parts, "imported, with codes": parts + " --set retriever.scan=codes", "encoded": ""}
	for name, more := range ways {
		t.Run(name, func(t *testing.T) {
			index := filepath.Join(t.TempDir(), "index")
			mustRun(t, "index "+faissFiles+"corpus.jsonl --encoder "+tinyEncoder+" --set retriever.layout=search-r1 --out "+index+more)
			expectFAISSsHits(t, index)
		})
	}
}

// The vectors in testdata/dense are of format version 1, and are never made again.
func TestStoredVectorsOpen(t *testing.T) {
	shareDevice(t, false)
	index := filepath.Join(t.TempDir(), "index")
	mustRun(t, "index "+faissFiles+"corpus.jsonl --out "+index)
	check(t, os.CopyFS(filepath.Join(index, "vectors"), os.DirFS("testdata/dense")))
	expectFAISSsHits(t, index)
}

func TestSmolLM2TrainsOnAHybridIndex(t *testing.T) {
	if testing.Short() {
		t.Skip("downloads models")
	}
	const questions = "testdata/stored/questions.jsonl"
	wasOffline := os.Getenv("HF_HUB_OFFLINE")
	shareDevice(t, false)
	t.Setenv("HF_HUB_OFFLINE", wasOffline)
	index, run := filepath.Join(t.TempDir(), "index"), filepath.Join(t.TempDir(), "run")
	mustRun(t, "index "+questions+" --encoder sentence-transformers/all-MiniLM-L6-v2 --out "+index)
	command := "train --model HuggingFaceTB/SmolLM2-135M-Instruct --steps 2 --data " + questions + " --index " + index + " --out " + run
	for set := range strings.FieldsSeq(`retriever.mode=hybrid episode.prompt={passages}{question} episode.context=256 episode.turns=0
		episode.turn_tokens=8 questions=1 samples=2 lora.rank=2 engine.slots=2 engine.micro_batch=256`) {
		command += " --set " + set
	}
	mustRun(t, command)
	withARanking := regexp.MustCompile(`"sha256": "\w{64} \w{32}"`) // which BM25 alone does not add to the corpus's fingerprint
	if manifest := golden.Read(t, filepath.Join(run, "manifest.json")); !withARanking.MatchString(manifest) {
		t.Errorf("the run did not search by vectors:\n%s", manifest)
	}
	if steps := strings.Count(golden.Read(t, filepath.Join(run, "metrics.jsonl")), "\n"); steps != 2 {
		t.Errorf("the run has %d steps", steps)
	}
}
