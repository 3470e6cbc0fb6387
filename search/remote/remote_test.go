package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/search"
)

// echo finds the query itself, as often as it is asked to.
type echo struct{}

func (echo) Search(_ context.Context, query string, top int) ([]search.Hit, error) {
	switch query {
	case "":
		return nil, nil
	case "fail":
		return nil, errors.New("the index is damaged")
	}
	return slices.Repeat([]search.Hit{{Document: search.Document{ID: "7", Title: `"T"`, Text: query + "\nend"}, Score: 1.5}}, top), nil
}

func echoRoutes() http.Handler {
	routes := http.NewServeMux()
	Handle(routes, echo{}, 1)
	return routes
}

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewServer(handler)
	c, err := NewClient(Options{URL: server.URL, Timeout: time.Minute, Retries: 2, Batch: 50})
	if err != nil {
		t.Fatal(err)
	}
	c.server.Sleep = func(context.Context, time.Duration) error { return nil }
	t.Cleanup(server.Close)
	t.Cleanup(c.Close)
	return c
}

func TestOnlyForagesOwnSourceIsTaken(t *testing.T) {
	hits, err := readReply([]byte(`{"result": [[{"id": "a.md#1", "text": "x", "source": "a.md"},
		{"id": "7", "text": "x", "source": "wikipedia"}, {"document": {"id": "8", "text": "x", "source": {"year": 2018}}}]]}`), 1, 3)
	if err != nil || hits[0][0].Source != "a.md" || hits[0][1].Source != "" || hits[0][2].Source != "" {
		t.Errorf("got %v and %v", hits, err)
	}
}

func TestTheServerAnswersAsSearchR1s(t *testing.T) {
	const document = `{"contents":"\"\"T\"\"\na\nend","id":"7"}`
	for body, want := range map[string]string{
		`{"queries":["a",""],"topk":null,"return_scores":true}`: `200 {"result":[[{"document":` + document + `,"score":1.5}],[]]}`,
		`{"queries":["a"],"topk":2}`:                            `200 {"result":[[` + document + `,` + document + `]]}`,
		`{"queries":[],"topk":0}`:                               `200 {"result":[]}`,

		`{"query":"a"}`:                 `400 {"error":{"message":"the request needs`,
		`{"queries":"a"}`:               `400 {"error":{"message":"the request cannot be read`,
		`{"queries":["a"],"topk":-1}`:   `400 {"error":{"message":"topk must be`,
		`{"queries":["a"],"topk":1001}`: `400 {"error":{"message":"topk must be`,
		`{"queries":["a","fail"]}`:      `500 {"error":{"message":"the index is damaged`,

		`{"topk":1000,"queries":[` + strings.Repeat(`"",`, 300) + `""]}`: `400 {"error":{"message":"301 queries for 1000`,
		`{"queries":["` + strings.Repeat("a", (256<<10)+1) + `"]}`:       `400 {"error":{"message":"query 1: the query has`,
	} {
		w := httptest.NewRecorder()
		echoRoutes().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/retrieve", strings.NewReader(body)))
		if got := fmt.Sprint(w.Code, " ", w.Body); !strings.HasPrefix(got, want) {
			t.Errorf("%.60s: got %s, want %s", body, got, want)
		}
	}
}

func TestTheClientAsksAsSearchR1Does(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Method+r.URL.Path+string(body) != `POST/retrieve{"queries":["q"],"topk":3,"return_scores":true}` {
			t.Errorf("got %s %s %s", r.Method, r.URL, body)
		}
		// From its dense retriever, from its BM25, without scores, and one too many.
		fmt.Fprint(w, `{"result":[[{"document":{"id":4,"contents":"\"Bath\"\nOn the Avon."},"score":0.5},
			{"document":{"title":"Cork","text":"Cork is a city.","contents":"\"Cork\"\nCork is a city."},"score":0.25},
			{"id":"x","contents":"bare"},{"id":"y","contents":"surplus"}]]}`)
	})
	want := "[{{4 Bath On the Avon. false } 0.5} {{ad894c042ef73733 Cork Cork is a city. false } 0.25} {{x  bare false } 0}]"
	if hits, err := c.Search(t.Context(), "q", 3); err != nil || fmt.Sprint(hits) != want {
		t.Errorf("got %v, %v", hits, err)
	}
}

func TestFAISSsPaddingIsNoHit(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"result":[[{"document":{"id":1,"contents":"far"},"score":-80},
			{"document":{"id":9,"contents":"last"},"score":-3.4028234663852886e38},
			{"document":{"id":9,"contents":"last"},"score":3.4028235e38}]]}`)
	})
	if hits, err := c.Search(t.Context(), "q", 3); err != nil || fmt.Sprint(hits) != "[{{1  far false } -80}]" {
		t.Errorf("got %v, %v", hits, err)
	}
}

func TestConcurrentQueriesShareRequestsAndKeepTheirOwnResults(t *testing.T) {
	const queries = 400
	var requests atomic.Int64
	var started, finished sync.WaitGroup
	started.Add(queries)
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		started.Wait()
		requests.Add(1)
		echoRoutes().ServeHTTP(w, r)
	})
	for i := range queries {
		finished.Go(func() {
			want, _ := echo{}.Search(t.Context(), fmt.Sprint(i), 1+i%2)
			started.Done()
			if hits, err := c.Search(t.Context(), fmt.Sprint(i), 1+i%2); err != nil || !slices.Equal(hits, want) {
				t.Errorf("query %d got %v, %v", i, hits, err)
			}
		})
	}
	finished.Wait()
	if requests.Load() < queries/50 || requests.Load() > queries/10 {
		t.Errorf("%d queries took %d requests", queries, requests.Load())
	}
}

func TestAFailureIsRetriedAndThenAnError(t *testing.T) {
	for reply, want := range map[string]string{
		`{"error":"out of memory"}`:      "0 of 1 queries: out of memory",
		`{"result":["CUDA error"]}`:      "the response is not in Search-R1's layout",
		`{"result":[[{"document":{}}]]}`: `needs "contents" or "text"`,
		`{"result":[[],[]]}`:             "2 of 1 queries",
	} {
		calls := 0
		c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			calls++
			if calls == 3 {
				echoRoutes().ServeHTTP(w, r)
			} else {
				fmt.Fprint(w, reply)
			}
		})
		if hits, err := c.Search(t.Context(), "q", 1); err != nil || len(hits) != 1 || c.Failures() != 2 {
			t.Errorf("%s: got %v and %v, after %d failures", reply, hits, err, c.Failures())
		}
		hits, err := c.Search(t.Context(), "q", 1)
		if err == nil || hits != nil || !strings.Contains(err.Error(), want) || c.Failures() != 5 {
			t.Errorf("%s: got %v and %v, after %d failures", reply, hits, err, c.Failures())
		}
	}
}

func TestASilentServerTimesOut(t *testing.T) {
	c := clientOf(t, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	c.server.Timeout = 10 * time.Millisecond
	if _, err := c.Search(t.Context(), "q", 1); err == nil || !strings.Contains(err.Error(), "giving up after attempt 3: timed out") {
		t.Errorf("got %v", err)
	}
}

// A counter is an echo that counts its searches.
type counter struct{ searches atomic.Int64 }

func (c *counter) Search(ctx context.Context, query string, top int) ([]search.Hit, error) {
	c.searches.Add(1)
	return echo{}.Search(ctx, query, top)
}

func largeRequest(t *testing.T, url string, queries ...string) (*http.Response, error) {
	body, _ := json.Marshal(request{Queries: queries, Top: mostTop})
	r, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, url+route, bytes.NewReader(body))
	return http.DefaultClient.Do(r)
}

func TestAClientThatStopsReadingHoldsOnlyAPartOfItsReplyAndNotForLong(t *testing.T) {
	defer func(usual time.Duration) { webserve.WritePatience = usual }(webserve.WritePatience)
	webserve.WritePatience = 100 * time.Millisecond
	routes, searcher, ended := http.NewServeMux(), &counter{}, make(chan struct{})
	Handle(routes, searcher, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer close(ended)
		routes.ServeHTTP(w, r)
	}))
	defer server.Close()
	const queries = mostHits / mostTop
	response, err := largeRequest(t, server.URL, slices.Repeat([]string{strings.Repeat("a", 1000)}, queries)...)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	select {
	case <-ended:
	case <-time.After(time.Minute):
		t.Fatal("the server still waits")
	}
	if searches := searcher.searches.Load(); searches > queries/4 {
		t.Errorf("it built the replies to %d of %d queries", searches, queries)
	}
}

func TestAReplyInPartsIsWholeOrBroken(t *testing.T) {
	server := httptest.NewServer(echoRoutes())
	defer server.Close()
	for last, isWhole := range map[string]bool{"last": true, "fail": false} {
		response, err := largeRequest(t, server.URL, append(slices.Repeat([]string{"a"}, 20), last)...)
		if err != nil {
			t.Fatal(err)
		}
		body, readErr := io.ReadAll(response.Body)
		_ = response.Body.Close()
		hits, err := readReply(body, 21, mostTop)
		if (readErr == nil) != isWhole || isWhole && (err != nil || hits[20][mostTop-1].Text != "last\nend") {
			t.Errorf("with %s, got %v and %v", last, readErr, err)
		}
	}
}
