// Package remote reaches a language model through an OpenAI-compatible server. It is pure Go.
package remote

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
	"time"

	"github.com/forage/forage/model/lm"
)

// Options say which server to call, and how patiently.
type Options struct {
	URL   string // such as http://localhost:8000/v1
	Model string
	Key   string // sent as a bearer token, unless empty

	Timeout     time.Duration // of one attempt
	Retries     int           // attempts after the first
	Concurrency int           // requests under way at once
}

const (
	firstBackOff   = 500 * time.Millisecond
	longestBackOff = 30 * time.Second
	longestWait    = 10 * time.Minute // that a server may ask for
	largestBody    = 16 << 20
)

// A server bounds, retries and classifies requests, whatever their content.
type server struct {
	Options
	client *http.Client
	slots  chan struct{}
	sleep  func(context.Context, time.Duration) error
}

func newServer(o Options) (*server, error) {
	// A URL is not quoted until it is known to hold no secret.
	switch u, err := url.Parse(o.URL); {
	case err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "":
		return nil, errors.New("the server's URL must be http or https, like http://localhost:8000/v1")
	case u.User != nil || strings.ContainsAny(o.URL, "?#"):
		return nil, errors.New("the server's URL must hold no credentials, query or fragment: give the key apart from it")
	case o.Model == "":
		return nil, errors.New("the server's model must be named")
	case strings.ContainsFunc(o.Key, func(r rune) bool { return r <= ' ' || r > '~' }):
		return nil, errors.New("the server's key holds a space, a line break or a character outside ASCII")
	case o.Timeout <= 0 || o.Concurrency < 1 || o.Retries < 0:
		return nil, errors.New("the time-out and concurrency must be positive, and the retries at least 0")
	}
	o.URL = strings.TrimRight(o.URL, "/")
	client := &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
			MaxIdleConnsPerHost: o.Concurrency, IdleConnTimeout: time.Minute,
		},
		// A redirect could take the key and the prompt somewhere that the user did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return &server{o, client, make(chan struct{}, o.Concurrency), sleep}, nil
}

// A failure is what went wrong with one attempt. Its cause has been through brief.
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

// post sends a request until read accepts the answer's body.
func (s *server) post(ctx context.Context, path string, request any, read func(body []byte) error) error {
	payload, err := json.Marshal(request)
	if err != nil {
		return err
	}
	// The slot is kept between attempts, so that a struggling server gets fewer requests.
	select {
	case s.slots <- struct{}{}:
		defer func() { <-s.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	address, backOff := s.URL+path, firstBackOff
	for attempt := 1; ; attempt, backOff = attempt+1, min(2*backOff, longestBackOff) {
		switch f := s.attempt(ctx, address, payload, read); {
		case f == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case f.isAboutTheRequest():
			return fmt.Errorf("%w from %s: %s", lm.ErrNoReply, address, f.cause)
		case !f.mayPass():
			return fmt.Errorf("%s answered %s (check the URL, the model's name and the key)", address, f.cause)
		case f.retryAfter > longestWait:
			return fmt.Errorf("%s asks for a wait of %v, and the limit is %v: %s", address, f.retryAfter.Round(time.Second), longestWait, f.cause)
		case attempt > s.Retries:
			return fmt.Errorf("%w from %s by attempt %d: %s", lm.ErrNoReply, address, attempt, f.cause)
		default:
			// The jitter keeps requests that failed together from returning together.
			if err := s.sleep(ctx, max(f.retryAfter, backOff)+rand.N(backOff/2)); err != nil {
				return err
			}
		}
	}
}

func (s *server) attempt(ctx context.Context, address string, payload []byte, read func([]byte) error) *failure {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	broken := func(err error) *failure {
		if ctx.Err() != nil {
			return &failure{cause: fmt.Sprint("timed out after ", s.Timeout)}
		}
		return &failure{cause: s.brief(err.Error())}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(payload))
	if err != nil {
		return broken(err)
	}
	request.Header.Set("Content-Type", "application/json")
	if s.Key != "" {
		request.Header.Set("Authorization", "Bearer "+s.Key)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return broken(cmp.Or(errors.Unwrap(err), err)) // without the address, which post gives
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, largestBody))
	switch status := response.StatusCode; {
	case status != http.StatusOK:
		cause := fmt.Sprintf("%d %s", status, http.StatusText(status))
		if message := s.brief(complaint(body)); message != "" && err == nil { // a cut body may end in part of the key
			cause += ": " + message
		}
		return &failure{status, cause, retryAfter(response.Header.Get("Retry-After"))}
	case err != nil:
		return broken(fmt.Errorf("reading the answer: %w", err))
	case len(body) == 0:
		return &failure{cause: "the answer is empty"}
	}
	if err := read(body); err != nil {
		return &failure{cause: s.brief(err.Error())}
	}
	return nil
}

// brief makes a server's words fit for an error: one short line, without the key.
func (s *server) brief(text string) string {
	if s.Key != "" {
		text = strings.ReplaceAll(text, s.Key, "[key]")
	}
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > 300 {
		return string(line[:300]) + "…"
	}
	return string(line)
}

// complaint finds the message in an error's body. JSON is always decoded, as its escapes could hide the key from brief.
func complaint(body []byte) string {
	var value any
	if json.Unmarshal(body, &value) != nil {
		return string(body)
	}
	for _, name := range []string{"error", "message", "detail"} {
		if object, _ := value.(map[string]any); object[name] != nil {
			value = object[name]
		}
	}
	return fmt.Sprint(value)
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
