package fetch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"time"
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

type statusError struct {
	status int
	wait   time.Duration // that the server asked for
}

func (s statusError) Error() string {
	return fmt.Sprintf("the server answered %d %s", s.status, http.StatusText(s.status))
}

// worthRetrying is false for success, a refusal and a failing disk.
func worthRetrying(err error) bool {
	if refusal, ok := errors.AsType[statusError](err); ok {
		return IsTemporary(refusal.status)
	}
	_, disk := errors.AsType[*fs.PathError](err)
	return err != nil && !disk && !errors.Is(err, context.Canceled)
}
