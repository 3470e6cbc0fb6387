// Package remote speaks Search-R1's retrieval protocol, as a client and as a server.
package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/forage/forage/internal/httpcall"
	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/search"
)

// Options say which retriever to call, and how patiently.
type Options struct {
	URL         string        // of its route; /retrieve is added if there is no path
	Timeout     time.Duration // of one attempt
	Retries     int           // attempts after the first
	Concurrency int           // requests under way at once
	Batch       int           // the most queries in one
}

// A Client is a [search.Searcher] that sends concurrent queries together.
type Client struct {
	server *httpcall.Client
	size   int
	turns  chan struct{}
	ctx    context.Context // outlives any one query of a batch
	stop   context.CancelFunc

	mu      sync.Mutex
	filling map[int]*batch // by top
}

type batch struct {
	queries []string
	done    chan struct{}
	hits    [][]search.Hit
	err     error
}

// NewClient does not yet call the server.
func NewClient(o Options) (*Client, error) {
	o.Concurrency = cmp.Or(o.Concurrency, 1) // Search-R1's server can take no more
	if u, err := url.Parse(o.URL); err == nil && strings.Trim(u.Path, "/") == "" {
		o.URL = strings.TrimRight(o.URL, "/") + route
	}
	server, err := httpcall.New(httpcall.Options{
		URL:         o.URL,
		Timeout:     o.Timeout,
		Retries:     o.Retries,
		Concurrency: o.Concurrency,
		LargestBody: 1 << 30,
		NoAnswer:    errors.New("no search results"),
		Check:       "the retriever's URL",
	})
	if err != nil {
		return nil, err
	}
	if o.Batch < 1 {
		return nil, fmt.Errorf("the retriever's batch must be at least 1 query, not %d", o.Batch)
	}
	c := &Client{server: server, size: o.Batch, turns: make(chan struct{}, o.Concurrency), filling: map[int]*batch{}}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c, nil
}

// Close ends the requests that are under way.
func (c *Client) Close() { c.stop() }

// Failures counts the attempts that have failed, whether or not a later one passed.
func (c *Client) Failures() int64 { return c.server.Failures() }

// Search implements [search.Searcher].
func (c *Client) Search(ctx context.Context, query string, top int) ([]search.Hit, error) {
	if err := search.Check(query, top); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	b := c.filling[top]
	if b == nil || len(b.queries) == c.size {
		b = &batch{done: make(chan struct{})}
		c.filling[top] = b
		go c.send(b, top)
	}
	place := len(b.queries)
	b.queries = append(b.queries, query)
	c.mu.Unlock()

	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-b.done:
	}
	if b.err != nil {
		return nil, b.err
	}
	return b.hits[place], nil
}

// send lets a batch fill while it waits its turn, so a slow server gets larger ones.
func (c *Client) send(b *batch, top int) {
	defer close(b.done)
	time.Sleep(2 * time.Millisecond) // for the other rows of one round of decoding
	c.turns <- struct{}{}
	defer func() { <-c.turns }()
	c.mu.Lock()
	if c.filling[top] == b {
		delete(c.filling, top)
	}
	c.mu.Unlock()
	// Search-R1's own server fails unless it is asked for scores.
	b.err = c.server.Post(c.ctx, "", request{b.queries, top, true}, func(body []byte) (err error) {
		b.hits, err = readReply(body, len(b.queries), top)
		return err
	})
}

// FAISS fills the places that it finds nothing for with the largest float32, of either sign, and a server
// that does not know this sends its corpus's last document there.
const paddingScore = 3.4e38

// A row is a document in a reply.
type row struct {
	passage.Row
	Source any
}

// read takes a source only as Forage gives one, since other corpora have a field of that name for the data set or the like.
func (r row) read() (search.Document, error) {
	read, err := r.Read()
	if read.ID == "" {
		read.ID = passage.ID(read.Title, read.Text)
	}
	if source, isText := r.Source.(string); isText && strings.HasPrefix(read.ID, source+"#") {
		read.Source = source
	}
	return search.Document(read), err
}

func readReply(body []byte, queries, top int) ([][]search.Hit, error) {
	var reply struct {
		Result [][]struct {
			row      // some servers leave the document bare
			Document *row
			Score    float64
		}
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return nil, fmt.Errorf(`the response is not in Search-R1's layout, {"result": [[{"document", "score"}]]}: %w`, err)
	}
	if len(reply.Result) != queries {
		return nil, fmt.Errorf("the response has results for %d of %d queries: %s", len(reply.Result), queries, httpcall.Complaint(body))
	}
	hits := make([][]search.Hit, queries)
	for i, found := range reply.Result {
		for _, item := range found {
			if len(hits[i]) == top || math.Abs(item.Score) >= paddingScore {
				continue
			}
			read, err := cmp.Or(item.Document, &item.row).read()
			if err != nil {
				return nil, err
			}
			hits[i] = append(hits[i], search.Hit{Document: read, Score: item.Score})
		}
	}
	return hits, nil
}
