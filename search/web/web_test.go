package web

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const (
	key   = "se/cret"
	pages = `[{"position":1,"title":"Bath","link":"https://a.test","snippet":"On the Avon."},` +
		`{"title":"Avon","link":"https://b.test"},{"title":"More"}]`
)

// A mock gives one answer, and notes what it is asked.
type mock struct {
	Options
	mu    sync.Mutex
	asked []string
}

func newMock(t *testing.T, service string, status int, answer string) *mock {
	m := &mock{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		m.mu.Lock()
		defer m.mu.Unlock()
		body, _ := io.ReadAll(r.Body)
		m.asked = append(m.asked, strings.TrimSpace(fmt.Sprintln(r.Method, r.URL, r.Header.Get("X-API-KEY"), string(body))))
		w.WriteHeader(status)
		fmt.Fprint(w, answer)
	}))
	t.Cleanup(server.Close)
	m.Options = Options{Service: service, Key: key, URL: server.URL, Cache: t.TempDir(), Budget: 2, Timeout: time.Minute}
	return m
}

func (m *mock) open(t *testing.T) *Searcher {
	s, err := New(m.Options)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestEachServicesLayout(t *testing.T) {
	const found = "[{{https://a.test Bath On the Avon. false } 1} {{https://b.test Avon  false } 0.5}]"
	const nothingFound = `{"search_metadata":{"status":"Success"},"error":"Google hasn't returned any results for this query."}`
	requests := map[string]string{
		"serper":  `POST /search se/cret {"num":10,"q":"site a.test Bath or Avon"}`,
		"serpapi": "GET /search.json?engine=google&num=10&q=site+a.test+Bath+or+Avon&api_key=se%2Fcret",
	}
	for _, c := range []struct {
		service      string
		status       int
		answer, want string
	}{
		{"serper", 200, `{"searchParameters":{},"organic":` + pages + `}`, found},
		{"serper", 200, `{"searchParameters":{},"organic":[]}`, "[] <nil>"},
		{"serper", 400, `{"message":"Not enough credits","statusCode":400}`, "Not enough credits"},
		{"serper", 200, `<html>`, "holds no results"},
		{"serpapi", 200, `{"search_metadata":{"status":"Success"},"organic_results":` + pages + `}`, found},
		{"serpapi", 200, nothingFound, "[] <nil>"},
		{"serpapi", 200, `{"search_metadata":{"status":"Error"},"error":"try again"}`, "holds no results: try again"},
		{"serpapi", 401, `{"error":"Invalid key se/cret, se%2Fcret"}`, "Invalid key [key], [key] (check the key"},
	} {
		m := newMock(t, c.service, c.status, c.answer)
		got := fmt.Sprintln(m.open(t).Search(t.Context(), `site:a.test "Bath" OR -Avon`, 2))
		if !strings.Contains(got, c.want) || strings.Contains(got, "cret") || fmt.Sprint(m.asked) != "["+requests[c.service]+"]" {
			t.Errorf("%s, %s: asked %q, and got %s", c.service, c.answer, m.asked, got)
		}
	}
}

func TestWhatIsPaidForIsKeptBeforeTheBudgetStopsACommand(t *testing.T) {
	m := newMock(t, "serper", 200, `{"organic":[]}`)
	m.Budget, m.Concurrency = 20, 1
	s := m.open(t)
	var searches sync.WaitGroup
	for i := range 32 {
		searches.Go(func() {
			if _, err := s.Search(t.Context(), fmt.Sprint(i), 1); err != nil {
				if kept, _ := filepath.Glob(m.Cache + "/*/*.json"); len(kept) != 20 {
					t.Errorf("%v, with %d kept", err, len(kept))
				}
			}
		})
	}
	searches.Wait()
}

func TestAQueryIsPaidForOnce(t *testing.T) {
	m := newMock(t, "serper", 200, `{"organic":`+pages+`}`)
	s := m.open(t)
	var searches sync.WaitGroup
	for i := range 30 {
		searches.Go(func() {
			if hits, err := s.Search(t.Context(), []string{"a", "b"}[i%2], 1+i%3); err != nil || len(hits) != 1+i%3 {
				t.Error(hits, err)
			}
		})
	}
	searches.Wait()
	if _, err := s.Search(t.Context(), "c", 1); !errors.Is(err, errBudget) {
		t.Errorf("past the budget, got %v", err)
	}
	m.Key, m.Budget = "", 0
	for query, want := range map[string]int{"a": 3, `""`: 0} {
		if hits, err := m.open(t).Search(t.Context(), query, 3); err != nil || len(hits) != want {
			t.Error(query, hits, err)
		}
	}
	if len(m.asked) != 2 || s.Sent() != 2 {
		t.Errorf("counted %d, and asked %q", s.Sent(), m.asked)
	}
}
