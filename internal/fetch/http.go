package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
)

// NewRequest returns a request for a file's exact bytes, with a bearer token if there is one.
func NewRequest(ctx context.Context, method, url, token string) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "forage")
	// Sizes and ranges would otherwise count compressed bytes.
	request.Header.Set("Accept-Encoding", "identity")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request, nil
}

// client is stricter than net/http, which hands a token on to subdomains and other ports.
var client = &http.Client{
	CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) >= 10 {
			return errors.New("too many redirects")
		}
		if first := via[0].URL; next.URL.Host != first.Host || next.URL.Scheme != first.Scheme {
			next.Header.Del("Authorization")
		}
		return nil
	},
}

type statusError int

func (s statusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", int(s), http.StatusText(int(s)))
}

// worthRetrying is false for success, a refusal and a failing disk.
func worthRetrying(err error) bool {
	if status, ok := errors.AsType[statusError](err); ok {
		return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
	}
	_, disk := errors.AsType[*fs.PathError](err)
	return err != nil && !disk && !errors.Is(err, context.Canceled)
}
