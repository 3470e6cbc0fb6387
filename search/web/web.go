// Package web searches Google through Serper or SerpAPI. Every query costs money, so results are kept
// on disk and new queries are counted against a budget.
package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/forage/forage/internal/httpcall"
	"github.com/forage/forage/internal/memo"
	"github.com/forage/forage/search"
)

// Options say which service to call, and how much.
type Options struct {
	Service string // serper or serpapi
	Key     string
	URL     string // in place of the service's own
	Cache   string // a folder; none if empty
	Budget  int    // the most queries that are sent

	Timeout     time.Duration // of one attempt
	Retries     int           // attempts after the first
	Concurrency int           // requests under way at once
}

// The causes that a caller can mend.
var (
	ErrNoKey  = errors.New("needs a key")
	errBudget = errors.New("the budget of web searches is spent")
)

// A Searcher is a [search.Searcher]. A hit has a page's address as its id, a snippet as its text, and 1 / rank as its score.
type Searcher struct {
	options Options
	service service
	server  *httpcall.Client
	sent    atomic.Int64
	asking  singleflight.Group
	paying  sync.RWMutex // held for reading by each query, until its results are kept
}

// New does not yet call the service. A budget of 0 needs no key, and answers from the cache alone.
func New(o Options) (*Searcher, error) {
	s, isKnown := services[o.Service]
	switch {
	case !isKnown:
		return nil, fmt.Errorf("unknown web search %q: use serper or serpapi", o.Service)
	case o.Key == "" && o.Budget > 0:
		return nil, fmt.Errorf("%s %w", o.Service, ErrNoKey)
	}
	server, err := httpcall.New(httpcall.Options{
		URL:         cmp.Or(o.URL, s.url),
		Key:         o.Key,
		Authorize:   s.authorize,
		Timeout:     o.Timeout,
		Retries:     o.Retries,
		Concurrency: cmp.Or(o.Concurrency, 4),
		LargestBody: 16 << 20,
		NoAnswer:    errors.New("no search results"),
		Check:       "the key and the account",
	})
	if err != nil {
		return nil, err
	}
	return &Searcher{options: o, service: s, server: server}, nil
}

// ShowsSnippets implements [search.Snippets].
func (*Searcher) ShowsSnippets() {}

// Failures counts the attempts that have failed, whether or not a later one passed.
func (s *Searcher) Failures() int64 { return s.server.Failures() }

// Sent counts the queries that were not in the cache.
func (s *Searcher) Sent() int { return min(int(s.sent.Load()), s.options.Budget) }

// Search implements [search.Searcher].
func (s *Searcher) Search(ctx context.Context, query string, top int) ([]search.Hit, error) {
	if err := search.Check(query, top); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	query = plainWords(query)
	if query == "" {
		return nil, nil
	}
	count := (min(top, 100) + 9) / 10 * 10 // ten cost no more than one
	key := fmt.Sprintln(s.options.Service, s.server.URL, count, query)
	answer := s.asking.DoChan(key, func() (any, error) {
		pages, err := s.cachedOrPaidFor(context.WithoutCancel(ctx), key, query, count) // others may be waiting for it
		if errors.Is(err, errBudget) {
			// The caller is about to stop, so first let what is being paid for reach the cache.
			s.paying.Lock()
			defer s.paying.Unlock()
		}
		return pages, err
	})
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-answer:
		hits := hitsOf(result.Val.([]page))
		return hits[:min(top, len(hits))], result.Err
	}
}

func (s *Searcher) cachedOrPaidFor(ctx context.Context, key, query string, count int) ([]page, error) {
	s.paying.RLock()
	defer s.paying.RUnlock()
	pages, _, err := memo.Do(s.options.Cache, key, func() ([]page, error) {
		sent := s.sent.Add(1)
		if sent > int64(s.options.Budget) {
			return nil, fmt.Errorf("%w: raise retriever.web.budget, which is %d", errBudget, s.options.Budget)
		}
		return s.service.ask(ctx, s.server, query, count)
	})
	return pages, err
}

func hitsOf(pages []page) (hits []search.Hit) {
	for i, p := range pages {
		document := search.Document{ID: p.Link, Title: p.Title, Text: p.Snippet}
		hits = append(hits, search.Hit{Document: document, Score: 1 / float64(i+1)})
	}
	return hits
}

var operators = regexp.MustCompile(`["“”„:*|()]|\.\.+`)

// plainWords takes out what Google would read as an operator, and the words after the 32 that it reads.
func plainWords(query string) string {
	var words []string
	for word := range strings.FieldsSeq(operators.ReplaceAllString(strings.ToValidUTF8(query, " "), " ")) {
		word = strings.TrimLeft(word, "-+~")
		if word == "OR" || word == "AND" || word == "AROUND" {
			word = strings.ToLower(word)
		}
		if word != "" && len(words) < 32 {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}
