package fetch

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"time"
)

var spentLimit = regexp.MustCompile(`;\s*r\s*=\s*0\s*;\s*t\s*=\s*(\d+)`)

// WaitAsked returns how long a refusal asks to wait, by Retry-After or by the hub's RateLimit. It is 0 if that is not said.
func WaitAsked(response *http.Response) time.Duration {
	asked := response.Header.Get("Retry-After")
	limit := spentLimit.FindStringSubmatch(response.Header.Get("RateLimit"))
	if limit != nil && response.StatusCode == http.StatusTooManyRequests {
		asked = limit[1]
	}
	seconds, err := strconv.ParseUint(asked, 10, 16)
	if err != nil {
		return 0
	}
	return time.Duration(seconds+1) * time.Second // the server may have rounded down
}

// IsTemporary reports whether a request that got this status is worth sending again.
func IsTemporary(status int) bool {
	return status >= 500 || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout
}

// Sleep ends early with its context.
func Sleep(ctx context.Context, wait time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(wait):
		return nil
	}
}
