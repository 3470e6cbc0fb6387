package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/webserve"
	"github.com/forage/forage/search"
)

const route = "/retrieve"

// The bounds of one request. Search-R1 sends a few thousand queries at once, for 3 documents each.
const (
	mostBytes = 32 << 20
	mostTop   = 1000
	mostHits  = 1 << 18
)

type request struct {
	Queries      []string `json:"queries"`
	Top          int      `json:"topk"`
	ReturnScores bool     `json:"return_scores"`
}

// A reply is built and sent in parts, so that a client who stops reading holds little memory.
const (
	hitsAPart    = 1 << 13
	mostRequests = 32 // at once; others wait, with their bodies unread
	mostParts    = 4  // being searched for at once; each uses every core
)

type server struct {
	searcher        search.Searcher
	defaultTop      int
	requests, parts chan struct{}
}

// Handle adds POST /retrieve to routes. A request with no topk gets defaultTop documents a query.
func Handle(routes *http.ServeMux, searcher search.Searcher, defaultTop int) {
	routes.Handle("POST "+route, &server{searcher, defaultTop, make(chan struct{}, mostRequests), make(chan struct{}, mostParts)})
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	select {
	case s.requests <- struct{}{}:
		defer func() { <-s.requests }()
	case <-r.Context().Done():
		return
	}
	var asked request
	if !webserve.Read(w, r, mostBytes, &asked) {
		return
	}
	asked.Top = cmp.Or(asked.Top, s.defaultTop)
	if err := asked.check(); err != nil {
		webserve.Refuse(w, http.StatusBadRequest, err)
		return
	}
	s.reply(r.Context(), w, asked)
}

func (s *server) reply(ctx context.Context, w http.ResponseWriter, asked request) {
	w.Header().Set("Content-Type", "application/json")
	queries, opening := asked.Queries, `{"result":[`
	for isFirst := true; isFirst || len(queries) > 0; isFirst = false {
		count := min(len(queries), hitsAPart/asked.Top)
		asked.Queries, queries = queries[:count], queries[count:]
		lists, err := s.encodeLists(ctx, asked)
		if err != nil && isFirst {
			webserve.Refuse(w, http.StatusInternalServerError, err)
			return
		}
		if err != nil {
			panic(http.ErrAbortHandler) // the status has gone out, and a cut connection is the only sign left
		}
		if webserve.Send(w, append([]byte(opening), lists...)) != nil {
			return
		}
		opening = ","
	}
	_ = webserve.Send(w, []byte("]}\n")) // the client may have left
}

// encodeLists returns each query's hits as JSON, joined by commas.
func (s *server) encodeLists(ctx context.Context, part request) ([]byte, error) {
	s.parts <- struct{}{}
	defer func() { <-s.parts }()
	lists, err := part.answer(ctx, s.searcher)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(lists)
	if err != nil {
		return nil, err
	}
	return encoded[len("[") : len(encoded)-len("]")], nil
}

func (r request) check() error {
	switch {
	case r.Queries == nil:
		return errors.New(`the request needs "queries", a list of strings`)
	case r.Top < 1 || r.Top > mostTop:
		return fmt.Errorf("topk must be from 1 to %d, not %d", mostTop, r.Top)
	case len(r.Queries)*r.Top > mostHits:
		return fmt.Errorf("%d queries for %d documents each exceed the limit of %d documents a request: send fewer at once",
			len(r.Queries), r.Top, mostHits)
	}
	for i, query := range r.Queries {
		if err := search.Check(query, r.Top); err != nil {
			return fmt.Errorf("query %d: %w", i+1, err)
		}
	}
	return nil
}

func (r request) answer(ctx context.Context, searcher search.Searcher) ([][]any, error) {
	result := make([][]any, len(r.Queries))
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(search.QueriesAtOnce(searcher))
	for i, query := range r.Queries {
		workers.Go(func() error {
			hits, err := searcher.Search(ctx, query, r.Top)
			result[i] = r.items(hits)
			return err
		})
	}
	err := workers.Wait()
	return result, err
}

func (r request) items(hits []search.Hit) []any {
	items := make([]any, len(hits))
	for i, hit := range hits {
		document := map[string]string{"id": hit.ID, "contents": passage.Passage(hit.Document).Contents()}
		if hit.Source != "" {
			document["source"] = hit.Source
		}
		if r.ReturnScores {
			items[i] = map[string]any{"document": document, "score": hit.Score}
		} else {
			items[i] = document
		}
	}
	return items
}
