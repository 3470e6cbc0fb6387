// Package httpcall asks a server for JSON, with bounded time, size, concurrency and retries. It keeps the key out of errors.
package httpcall

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// Options say which server to call, and how patiently.
type Options struct {
	URL, Key  string
	Authorize func(r *http.Request, key string) // by default, with a bearer token
	Query     url.Values                        // sent with every Post

	Timeout     time.Duration // of one attempt
	Retries     int           // attempts after the first
	Concurrency int           // requests under way at once
	LargestBody int64

	// NoAnswer is wrapped in the error for a request that failed where another might not.
	NoAnswer error
	Check    string // what to look at when every request is refused
}

const (
	firstBackOff   = 500 * time.Millisecond
	longestBackOff = 30 * time.Second
	longestWait    = 10 * time.Minute // that a server may ask for
)

// A Client is safe for concurrent use.
type Client struct {
	Options
	Sleep func(context.Context, time.Duration) error

	client   *http.Client
	slots    chan struct{}
	failures atomic.Int64
}

// New does not yet call the server.
func New(o Options) (*Client, error) {
	// A URL is not quoted until it is known to hold no secret.
	switch u, err := url.Parse(o.URL); {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "":
		return nil, errors.New("the server's URL must be http or https, like http://localhost:8000/v1")
	case u.User != nil || strings.ContainsAny(o.URL, "?#"):
		return nil, errors.New("the server's URL must hold no credentials, query or fragment: an API key goes in an environment variable")
	case strings.ContainsFunc(o.Key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("the API key holds a space, a line break or a character outside ASCII: check its environment variable")
	case o.Timeout <= 0 || o.Concurrency < 1 || o.Retries < 0:
		return nil, fmt.Errorf("timeout and concurrency must be positive, and retries at least 0, not %v, %d and %d",
			o.Timeout, o.Concurrency, o.Retries)
	}
	o.URL = strings.TrimRight(o.URL, "/")
	if o.Authorize == nil {
		o.Authorize = func(r *http.Request, key string) { r.Header.Set("Authorization", "Bearer "+key) }
	}
	client := &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: o.Concurrency,
			IdleConnTimeout:     time.Minute,
		},
		// A redirect could take the key and the prompt somewhere that the user did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &Client{Options: o, Sleep: sleep, client: client, slots: make(chan struct{}, o.Concurrency)}, nil
}

// Impatient returns a client of the same server, for one request that neither waits for the others nor is tried again.
func (c *Client) Impatient() *Client {
	o := c.Options
	o.Retries = 0
	return &Client{Options: o, Sleep: c.Sleep, client: c.client, slots: make(chan struct{}, 1)}
}

// Failures counts the attempts that have failed, whether or not a later one passed.
func (c *Client) Failures() int64 { return c.failures.Load() }

// ErrBadRequest matches the error for a request that the server found fault with.
var ErrBadRequest = errors.New("bad request")

type badRequest struct{ error }

func (b badRequest) Unwrap() []error { return []error{b.error, ErrBadRequest} }

// A failure is what went wrong with one attempt. Its cause has been through Brief.
type failure struct {
	status     int // 0 if no whole and valid answer came
	cause      string
	retryAfter time.Duration
}

func (f *failure) mayPass() bool {
	return f.status == 0 || f.status >= 500 ||
		f.status == http.StatusRequestTimeout || f.status == http.StatusConflict || f.status == http.StatusTooManyRequests
}

func (f *failure) isAboutTheRequest() bool {
	return f.status == http.StatusBadRequest || f.status == http.StatusRequestEntityTooLarge || f.status == http.StatusUnprocessableEntity
}

// Post sends a request as JSON until read, if it is set, accepts the answer's body.
func (c *Client) Post(ctx context.Context, path string, request any, read func(body []byte) error) error {
	payload, err := json.Marshal(request)
	if err != nil {
		return err
	}
	return c.do(ctx, call{http.MethodPost, c.URL + path, c.Query, payload, read})
}

// Get is Post for a request that is a query.
func (c *Client) Get(ctx context.Context, path string, query url.Values, read func(body []byte) error) error {
	return c.do(ctx, call{http.MethodGet, c.URL + path, query, nil, read})
}

type call struct {
	method, address string
	query           url.Values
	payload         []byte
	read            func([]byte) error
}

func (c *Client) do(ctx context.Context, what call) error {
	// The slot is kept between attempts, so that a struggling server gets fewer requests.
	select {
	case c.slots <- struct{}{}:
		defer func() { <-c.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	backOff := firstBackOff
	for attempt := 1; ; attempt++ {
		f := c.attempt(ctx, what)
		if f == nil {
			return nil
		}
		c.failures.Add(1)
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.reasonToGiveUp(f, what.address, attempt); err != nil {
			return err
		}
		// The jitter keeps requests that failed together from returning together.
		if err := c.Sleep(ctx, max(f.retryAfter, backOff)+rand.N(backOff/2)); err != nil {
			return err
		}
		backOff = min(2*backOff, longestBackOff)
	}
}

// reasonToGiveUp is nil if another attempt should follow.
func (c *Client) reasonToGiveUp(f *failure, address string, attempt int) error {
	switch {
	case f.isAboutTheRequest():
		return badRequest{fmt.Errorf("%w from %s: %s", c.NoAnswer, address, f.cause)}
	case !f.mayPass():
		return fmt.Errorf("%s answered %s (check %s)", address, f.cause, c.Check)
	case f.retryAfter > longestWait:
		wait := f.retryAfter.Round(time.Second)
		return fmt.Errorf("%s asks for a wait of %v before a retry, and Forage waits at most %v: %s", address, wait, longestWait, f.cause)
	case attempt > c.Retries:
		return fmt.Errorf("%w from %s, giving up after attempt %d: %s", c.NoAnswer, address, attempt, f.cause)
	}
	return nil
}

func (c *Client) attempt(ctx context.Context, what call) *failure {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	broken := func(err error) *failure {
		if ctx.Err() != nil {
			return &failure{cause: fmt.Sprint("timed out after ", c.Timeout)}
		}
		return &failure{cause: c.Brief(err.Error())}
	}
	request, err := http.NewRequestWithContext(ctx, what.method, what.address, bytes.NewReader(what.payload))
	if err != nil {
		return broken(err)
	}
	request.URL.RawQuery = what.query.Encode()
	request.Header.Set("Content-Type", "application/json")
	if c.Key != "" {
		c.Authorize(request, c.Key)
	}
	response, err := c.client.Do(request)
	if err != nil {
		inner := errors.Unwrap(err) // without the address, which may hold the key
		return broken(cmp.Or(inner, err))
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, c.LargestBody))
	switch status := response.StatusCode; {
	case status != http.StatusOK:
		cause := fmt.Sprintf("%d %s", status, http.StatusText(status))
		if message := c.Brief(Complaint(body)); message != "" && err == nil { // a cut body may end in part of the key
			cause += ": " + message
		}
		return &failure{status, cause, retryAfter(response.Header.Get("Retry-After"))}
	case err != nil:
		return broken(fmt.Errorf("reading the response: %w", err))
	case what.read == nil:
		return nil
	case len(body) == 0:
		return &failure{cause: "the response is empty"}
	}
	if err := what.read(body); err != nil {
		return &failure{cause: c.Brief(err.Error())}
	}
	return nil
}

// Brief makes a server's words fit for an error: one short line, without the key.
func (c *Client) Brief(text string) string {
	if c.Key != "" {
		text = strings.NewReplacer(c.Key, "[key]", url.QueryEscape(c.Key), "[key]").Replace(text)
	}
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > 300 {
		return string(line[:300]) + "…"
	}
	return string(line)
}

// Complaint finds the message in an error's body. JSON is always decoded, as its escapes could hide the key from Brief.
func Complaint(body []byte) string {
	var value any
	if json.Unmarshal(body, &value) != nil {
		return string(body)
	}
	if list, _ := value.([]any); len(list) == 1 { // as Gemini sends
		value = list[0]
	}
	var subject string
	for _, name := range []string{"error", "message", "detail"} {
		object, _ := value.(map[string]any)
		if field, _ := object["param"].(string); field != "" { // where OpenAI names the field that it refuses
			subject = field + ": "
		}
		if object[name] != nil {
			value = object[name]
		}
	}
	return subject + fmt.Sprint(value)
}

// retryAfter reads seconds or a date. Anything else asks for no wait.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseFloat(header, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, 1e9) * float64(time.Second)) // more would overflow
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
