package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/forage/forage/internal/golden"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/remote"
)

// An edition is a corpus in which every query finds one passage.
type edition struct{ number atomic.Int64 }

func (e *edition) Search(_ context.Context, query string, _ int) ([]search.Hit, error) {
	return []search.Hit{{Document: search.Document{ID: "0", Text: fmt.Sprint(query, e.number.Load())}}}, nil
}

// serveAlone fails a test in which two requests overlap, as FAISS on a GPU would.
func serveAlone(t *testing.T, corpus search.Searcher) (url string) {
	routes := http.NewServeMux()
	remote.Handle(routes, corpus, 3)
	var underWay atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if underWay.Add(1) > 1 {
			t.Error("two requests are under way")
		}
		time.Sleep(5 * time.Millisecond)
		underWay.Add(-1)
		routes.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAnotherCorpusBehindOneURLIsNoticed(t *testing.T) {
	enterReleased(t)
	corpus := &edition{}
	url := serveAlone(t, corpus)
	stored := golden.Read(t, "runs/search-r1/config.yaml")
	check(t, os.WriteFile("my.yaml", []byte(strings.Replace(stored, "  concurrency: 4\n", "", 1)), 0o600)) // the retriever's
	const settings = " --config my.yaml --set retriever.batch=2 --index "
	train, evaluate := "train --steps 1 --out run"+settings, "eval --model model --data questions.jsonl --limit 2"+settings
	mustRun(t, train+url)
	mustRun(t, evaluate+url+" --out first.jsonl")
	mustRun(t, "train --resume run --steps 2 --index "+serveAlone(t, corpus))

	corpus.number.Add(1)
	for command, want := range map[string]string{
		"train --resume run --steps 3 --index " + url: url + " has changed since the run started",
		evaluate + url + " --out first.jsonl":         "holds results of another corpus",
	} {
		if err := runInProcess(t.Context(), t, strings.Fields(command), func(string) {}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gave %v", command, err)
		} else if !strings.HasSuffix(err.Error(), "set retriever.changing=true") {
			t.Errorf("%s names no remedy: %v", command, err)
		}
	}
	check(t, os.CopyFS("live", os.DirFS("run")))
	mustRun(t, "train --resume live --steps 3 --set retriever.changing=true --index "+url)
	mustRun(t, evaluate+url+" --out second.jsonl")
	wantWarning := func(other, want string) {
		t.Helper()
		if got := mustRun(t, "compare --json first.jsonl "+other)[0]; !strings.Contains(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	wantWarning("second.jsonl", "the corpus differs, though both are named "+url)

	// The first release stored the URL alone.
	probes := regexp.MustCompile(`( \w{8}=\w+)+`)
	for _, path := range []string{"first.jsonl", "run/manifest.json"} {
		check(t, os.WriteFile(path, []byte(probes.ReplaceAllString(golden.Read(t, path), "")), 0o600))
	}
	wantWarning("second.jsonl", "it cannot be told whether "+url)
	for _, command := range []string{"train --resume run --steps 3 --index " + url, evaluate + url + " --out first.jsonl"} {
		said := succeed(t, exec.CommandContext(t.Context(), "forage", strings.Fields(command)...))
		if !strings.Contains(said, "cannot be told whether "+url) {
			t.Errorf("%s said:\n%s", command, said)
		}
	}
}
