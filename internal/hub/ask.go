package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/forage/forage/internal/fetch"
	"github.com/forage/forage/internal/progress"
)

// client stays on the hub: it is the redirect to a storage host that describes a large file.
var client = &http.Client{
	CheckRedirect: func(next *http.Request, via []*http.Request) error {
		first := via[0].URL
		elsewhere := next.URL.Host != first.Host || next.URL.Scheme != first.Scheme
		if elsewhere || next.Response.Header.Get("X-Linked-Size") != "" || len(via) >= 10 {
			return http.ErrUseLastResponse
		}
		return nil
	},
}

// mostRetries and the waits are huggingface_hub's.
const mostRetries = 5

var firstWait = time.Second // a variable, so that tests need not wait

// An answer is a response that has been read whole.
type answer struct {
	StatusCode int
	Status     string
	Header     http.Header

	body []byte
	wait time.Duration // that it asks for
}

// ask tries again while the hub is busy, unless the cache can stand in for it.
func (r repo) ask(ctx context.Context, method, url string, isCached bool, log io.Writer) (answer, error) {
	defer progress.Wait("Asking the hub").End()
	for retries := 0; ; retries++ {
		got, err := r.askOnce(ctx, method, url)
		if err != nil || isCached || retries == mostRetries || !fetch.IsTemporary(got.StatusCode) {
			return got, err
		}
		wait := cmp.Or(got.wait, firstWait<<min(retries, 3))
		fmt.Fprintf(log, "Waiting %v, since the hub answered %s\n", wait, got.Status)
		if err := fetch.Sleep(ctx, wait); err != nil {
			return got, err
		}
	}
}

func (r repo) askOnce(ctx context.Context, method, url string) (answer, error) {
	limited, cancel := context.WithTimeout(ctx, statTimeout())
	defer cancel()
	request, err := fetch.NewRequest(limited, method, url, r.token)
	if err != nil {
		return answer{}, fmt.Errorf("HF_ENDPOINT: %w", err)
	}
	unreachable := func(cause error) error {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		return fmt.Errorf("%w at %s (%w)", errUnreachable, r.endpoint, cause)
	}
	response, err := client.Do(request)
	if err != nil {
		return answer{}, unreachable(errors.Unwrap(err))
	}
	defer response.Body.Close()
	const largestList = 256 << 20
	body, err := io.ReadAll(io.LimitReader(response.Body, largestList))
	if err != nil {
		return answer{}, unreachable(err)
	}
	return answer{response.StatusCode, response.Status, response.Header, body, fetch.WaitAsked(response)}, nil
}
