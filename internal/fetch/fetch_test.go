package fetch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var content = []byte(strings.Repeat("0123456789", 100))

func TestMain(m *testing.M) {
	retryDelay = time.Millisecond
	m.Run()
}

// server answers each request with the next handler, and all later ones with the last.
type server struct {
	File
	mu     sync.Mutex
	ranges []string
}

func serve(t *testing.T, handlers ...http.HandlerFunc) *server {
	s := &server{}
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		handler := handlers[min(len(s.ranges), len(handlers)-1)]
		s.ranges = append(s.ranges, r.Header.Get("Range"))
		s.mu.Unlock()
		handler(w, r)
	}))
	t.Cleanup(mock.Close)
	s.File = File{
		Name: "digits", URL: mock.URL, Path: filepath.Join(t.TempDir(), "new", "digits"),
		Size: int64(len(content)), SHA256: fmt.Sprintf("%x", sha256.Sum256(content)),
	}
	return s
}

func (s *server) requested() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.ranges)
}

func (s *server) mustDownload(t *testing.T) {
	t.Helper()
	if err := Download(t.Context(), s.File, io.Discard); err != nil {
		t.Error(err)
	}
	if got, _ := os.ReadFile(s.Path); !bytes.Equal(got, content) {
		t.Errorf("downloaded %q", got)
	}
}

func (s *server) mustFail(t *testing.T, message string) {
	t.Helper()
	if err := Download(t.Context(), s.File, io.Discard); err == nil || !strings.Contains(err.Error(), message) {
		t.Errorf("got %v, want %q", err, message)
	}
	if _, err := os.Stat(s.Path); err == nil {
		t.Error("a failed download left a file at its path")
	}
}

func honest(w http.ResponseWriter, r *http.Request) {
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}

func sends(body []byte) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) }
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

// cut promises the rest of the file and hangs up after 100 bytes.
func cut(w http.ResponseWriter, r *http.Request) {
	full := httptest.NewRecorder()
	honest(full, r)
	w.Header().Set("Content-Length", full.Header().Get("Content-Length"))
	w.Header().Set("Content-Range", full.Header().Get("Content-Range"))
	w.WriteHeader(full.Code)
	_, _ = w.Write(full.Body.Bytes()[:100])
}

func stalled(w http.ResponseWriter, r *http.Request) {
	cut(w, r)
	w.(http.Flusher).Flush()
	<-r.Context().Done()
}

func TestRecovers(t *testing.T) {
	defer func(old time.Duration) { stallTimeout = old }(stallTimeout)
	stallTimeout = time.Second
	for name, c := range map[string]struct {
		handlers []http.HandlerFunc
		ranges   []string
	}{
		"cut connection":    {[]http.HandlerFunc{cut, cut, honest}, []string{"", "bytes=100-", "bytes=200-"}},
		"stall":             {[]http.HandlerFunc{stalled, honest}, []string{"", "bytes=100-"}},
		"short but orderly": {[]http.HandlerFunc{sends(content[:30]), honest}, []string{"", "bytes=30-"}},
		"range ignored":     {[]http.HandlerFunc{cut, sends(content)}, []string{"", "bytes=100-"}},
		"busy server":       {[]http.HandlerFunc{status(503), status(429), honest}, []string{"", "", ""}},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, c.handlers...)
			s.mustDownload(t)
			if got := s.requested(); !slices.Equal(got, c.ranges) {
				t.Errorf("requested %q, want %q", got, c.ranges)
			}
		})
	}
}

func TestOnlyFruitlessAttemptsAreCounted(t *testing.T) {
	serve(t, cut).mustDownload(t)

	s := serve(t, status(500))
	s.mustFail(t, "500 Internal Server Error")
	if got := len(s.requested()); got != maxFailures {
		t.Errorf("made %d attempts, want %d", got, maxFailures)
	}
}

func TestLaterCallContinues(t *testing.T) {
	s := serve(t, cut, status(404), honest)
	s.mustFail(t, "404 Not Found")
	s.mustDownload(t)
	if got, want := s.requested(), []string{"", "bytes=100-", "bytes=100-"}; !slices.Equal(got, want) {
		t.Errorf("requested %q, want %q", got, want)
	}
}

func TestWrongBytesAreDiscarded(t *testing.T) {
	for message, body := range map[string][]byte{
		"SHA-256": make([]byte, len(content)),
		"longer":  slices.Concat(content, content),
	} {
		s := serve(t, sends(body), honest)
		s.mustFail(t, message)
		s.mustDownload(t)
	}
}

func TestConcurrentCallsDownloadOnce(t *testing.T) {
	s := serve(t, honest)
	var calls sync.WaitGroup
	for range 4 {
		calls.Go(func() { s.mustDownload(t) })
	}
	calls.Wait()
	if got := len(s.requested()); got != 1 {
		t.Errorf("made %d requests", got)
	}
}

func TestCancellationStops(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := serve(t, func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})
	if err := Download(ctx, s.File, io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestTokenStaysWithItsHost(t *testing.T) {
	expect := func(authorization string, next http.Handler) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if got := r.Header.Get("Authorization"); got != authorization {
				t.Errorf("%s got authorization %q, want %q", r.URL, got, authorization)
			}
			next.ServeHTTP(w, r)
		}
	}
	storage := serve(t, expect("", http.HandlerFunc(honest)))
	s := serve(t,
		expect("Bearer secret", http.RedirectHandler("/moved", http.StatusFound)),
		expect("Bearer secret", http.RedirectHandler(storage.URL, http.StatusFound)))
	s.Token = "secret"
	s.mustDownload(t)
}

func TestOneLineWithoutATerminal(t *testing.T) {
	s := serve(t, cut, honest)
	var progress strings.Builder
	for range 2 {
		if err := Download(t.Context(), s.File, &progress); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := progress.String(), "Downloading digits (1.0 kB)\n"; got != want {
		t.Errorf("printed %q, want %q", got, want)
	}
}

func TestWaitAsked(t *testing.T) {
	for want, header := range map[time.Duration]http.Header{
		56 * time.Second: {"Ratelimit": {`"resolvers";r=0;t=55`}, "Retry-After": {"7"}},
		8 * time.Second:  {"Ratelimit": {`"resolvers";r=10;t=55`}, "Retry-After": {"7"}},
		0:                {"Retry-After": {"soon"}},
	} {
		if got := WaitAsked(&http.Response{StatusCode: http.StatusTooManyRequests, Header: header}); got != want {
			t.Errorf("%v asks for %v, want %v", header, got, want)
		}
	}
}
