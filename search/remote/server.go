package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"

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

// Handle adds POST /retrieve to routes. A request with no topk gets defaultTop documents a query.
func Handle(routes *http.ServeMux, searcher search.Searcher, defaultTop int) {
	turns := make(chan struct{}, 4) // bounds the replies that are being built; each uses every core
	routes.HandleFunc("POST "+route, func(w http.ResponseWriter, r *http.Request) {
		var asked request
		if !webserve.Read(w, r, mostBytes, &asked) {
			return
		}
		asked.Top = cmp.Or(asked.Top, defaultTop)
		if err := asked.check(); err != nil {
			webserve.Refuse(w, http.StatusBadRequest, err)
			return
		}
		turns <- struct{}{}
		result, err := asked.answer(r.Context(), searcher)
		<-turns
		if err != nil {
			webserve.Refuse(w, http.StatusInternalServerError, err)
			return
		}
		webserve.Write(w, http.StatusOK, map[string]any{"result": result})
	})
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
	workers.SetLimit(runtime.GOMAXPROCS(0))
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
		document := map[string]string{"id": hit.ID, "contents": passage.Contents(hit.Title, hit.Text)}
		if r.ReturnScores {
			items[i] = map[string]any{"document": document, "score": hit.Score}
		} else {
			items[i] = document
		}
	}
	return items
}
