package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/forage/forage/model/lm"
)

const key = "sk-se/cret"

var question = lm.ChatRequest{Messages: []lm.Message{{Role: "user", Content: "Hi"}}, MaxTokens: 9, Seed: math.MaxUint64}

func sends(status int, body string, header ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for pair := range slices.Chunk(header, 2) {
			w.Header().Set(pair[0], pair[1])
		}
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func finishes(reason string) http.HandlerFunc {
	return sends(200, `{"choices":[{"message":{"content":"Hello"},"finish_reason":"`+reason+`"}],`+
		`"usage":{"prompt_tokens":7,"completion_tokens":2}}`)
}

func stalls(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// A mock answers with its handlers in turn, and then repeats the last. Its chat notes waits and skips them.
type mock struct {
	*chat
	listener *httptest.Server

	mu           sync.Mutex
	bodies, keys []string
	waits        []time.Duration
}

func newMock(t *testing.T, handlers ...http.HandlerFunc) *mock {
	m := &mock{}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		m.mu.Lock()
		handler := handlers[min(len(m.bodies), len(handlers)-1)]
		m.bodies = append(m.bodies, string(body))
		m.keys = append(m.keys, r.Header.Values("Authorization")...)
		m.mu.Unlock()
		handler(w, r)
	})
	m.listener = httptest.NewServer(routes)
	t.Cleanup(m.listener.Close)
	c, err := NewChat(Options{URL: m.listener.URL + "/v1/", Model: "m", Key: key, Timeout: time.Minute, Retries: 2, Concurrency: 3})
	if err != nil {
		t.Fatal(err)
	}
	m.chat = c.(*chat)
	m.Sleep = func(_ context.Context, d time.Duration) error {
		m.waits = append(m.waits, d)
		return nil
	}
	return m
}

func expectFailure(t *testing.T, err error, isFatal bool, want string) {
	t.Helper()
	if err == nil || errors.Is(err, lm.ErrNoReply) == isFatal || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want %q with fatal = %v", err, want, isFatal)
	}
	if text := err.Error(); strings.Contains(text, "sk-") || len(text) > 500 {
		t.Errorf("holds the key, or is long: %s", text)
	}
}

func TestWhatIsSentAndRead(t *testing.T) {
	m := newMock(t, finishes("stop"), finishes("length"))
	for _, cutOff := range []bool{false, true} {
		want := lm.Reply{Text: "Hello", CutOff: cutOff, PromptTokens: 7, ReplyTokens: 2}
		if reply, err := m.Reply(t.Context(), question); err != nil || reply != want {
			t.Error(reply, err)
		}
		m.Key = ""
	}
	want := `{"max_tokens":9,"messages":[{"role":"user","content":"Hi"}],"model":"m","seed":2147483647,"temperature":0}`
	if m.bodies[0] != want || !slices.Equal(m.keys, []string{"Bearer " + key}) {
		t.Error(m.bodies, m.keys)
	}
}

func TestPassingFailuresAreRetried(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"408 Request Timeout":       sends(408, ""),
		"409 Conflict":              sends(409, ""),
		"Too Many Requests: slower": sends(429, `{"error":{"message":"slower"}}`),
		"500 Internal Server Error": sends(500, strings.Repeat("<html>\n", 1000)),
		"is empty":                  sends(200, ""),
		"not a chat completion":     sends(200, `{"choices":[{"mess`),
		"unexpected EOF":            sends(200, `{"choices":[`, "Content-Length", "100"),
		"no choices: bad [key]":     sends(200, `{"error":"bad `+key+`"}`),
		`finish_reason "abort"`:     finishes("abort"),
		"EOF":                       func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(want, func(t *testing.T) {
			m := newMock(t, handler, handler, finishes("stop"), handler)
			if reply, err := m.Reply(t.Context(), question); err != nil || reply.Text != "Hello" {
				t.Fatal(reply, err)
			}
			_, err := m.Reply(t.Context(), question)
			expectFailure(t, err, false, want)
			m.listener.Close() // waits for the handlers
			if len(m.bodies) != 6 || len(m.waits) != 4 || m.waits[0] < time.Second/2 || m.waits[1] < time.Second {
				t.Error(len(m.bodies), "requests, waits", m.waits)
			}
		})
	}
}

func TestRefusalsAreNotRetried(t *testing.T) {
	for _, c := range []struct {
		handler http.HandlerFunc
		isFatal bool
		want    string
	}{
		{sends(400, `{"message":"'max_tokens' or 'max_completion_tokens' is too large"}`), false, "is too large"},
		{sends(413, "too\nbig"), false, "too big"},
		{sends(422, `{"detail":"no"}`), false, "Entity: no"},
		{finishes("content_filter"), false, "content filter"},
		{sends(200, `{"choices":[{"message":{"content":null,"refusal":"I will not"}}]}`), false, "I will not"},
		{sends(401, `{"error":{"message":"wrong key sk-se\/cret"}}`), true, "401 Unauthorized: wrong key [key]"},
		{sends(401, strings.Repeat("x", 295)+key), true, "x[key]"},
		{sends(401, "wrong key sk-se", "Content-Length", "100"), true, "401"},
		{sends(403, `{"got":"sk-se\/cret"}`), true, "403"},
		{sends(404, ""), true, "404"},
		{sends(307, "", "Location", "/v1/chat/completions"), true, "307"},
		{sends(429, "", "Retry-After", "86400"), true, "a wait of 24h"},
		{sends(503, "", "Retry-After", "99999999999999999999"), true, "asks for a wait"},
	} {
		m := newMock(t, c.handler)
		_, err := m.Reply(t.Context(), question)
		expectFailure(t, err, c.isFatal, c.want)
		if len(m.bodies) != 1 {
			t.Errorf("%s: %d requests", c.want, len(m.bodies))
		}
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	date := time.Now().Add(9 * time.Minute).UTC().Format(http.TimeFormat)
	m := newMock(t, sends(429, "", "Retry-After", "40"), sends(503, "", "Retry-After", date), finishes("stop"))
	_, err := m.Reply(t.Context(), question)
	if err != nil || m.waits[0].Truncate(time.Second) != 40*time.Second || m.waits[1] < 5*time.Minute {
		t.Error(m.waits, err)
	}
}

func TestSlowAndAbsentServers(t *testing.T) {
	for _, handler := range []http.HandlerFunc{stalls, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		stalls(w, r)
	}} {
		m := newMock(t, handler)
		m.Timeout = 20 * time.Millisecond
		_, err := m.Reply(t.Context(), question)
		expectFailure(t, err, false, "attempt 3: timed out after 20ms")
	}
	m := newMock(t)
	m.listener.Close()
	_, err := m.Reply(t.Context(), question)
	expectFailure(t, err, false, "attempt 3")
}

func TestCancellingIsFatal(t *testing.T) {
	for _, when := range []string{"sent", "backing off"} {
		ctx, cancel := context.WithCancel(t.Context())
		m := newMock(t, func(w http.ResponseWriter, r *http.Request) {
			if when == "sent" {
				cancel()
				stalls(w, r)
			}
		})
		plain, _ := NewChat(Options{URL: m.URL, Model: "m", Timeout: 1, Concurrency: 1})
		sleep := plain.(*chat).Sleep
		m.Sleep = func(ctx context.Context, _ time.Duration) error {
			cancel()
			return sleep(ctx, time.Hour)
		}
		if when == "sent" {
			m.Retries = 0
		}
		_, err := m.Reply(ctx, question)
		expectFailure(t, err, true, context.Canceled.Error())
		cancel()
	}
}

func TestConcurrencyIsLimited(t *testing.T) {
	arrived, leave := make(chan bool, 10), make(chan bool)
	m := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		arrived <- true
		<-leave
		finishes("stop")(w, r)
	})
	var all sync.WaitGroup
	for range cap(arrived) {
		all.Go(func() {
			if _, err := m.Reply(t.Context(), question); err != nil {
				t.Error(err)
			}
		})
	}
	for range m.Concurrency {
		<-arrived
	}
	select {
	case <-arrived:
		t.Error("one request too many")
	case <-time.After(100 * time.Millisecond):
	}
	close(leave)
	all.Wait()
}

func TestTheTokenLimitIsRenamedWhenTheServerAsks(t *testing.T) {
	const refusal = "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
	m := newMock(t, sends(400, `{"error":{"message":"`+refusal+`"}}`), finishes("stop"))
	for range 2 {
		if _, err := m.Reply(t.Context(), question); err != nil {
			t.Fatal(err)
		}
	}
	for _, body := range m.bodies[1:] {
		var sent map[string]any
		if err := json.Unmarshal([]byte(body), &sent); err != nil || sent["max_tokens"] != nil || sent["max_completion_tokens"] != 9.0 {
			t.Error(body, err)
		}
	}
}

func TestAFieldThatTheServerRefusesIsLeftOutFromThenOn(t *testing.T) {
	gemini := sends(400, `[{"error":{"code":400,"details":["`+strings.Repeat("x", 400)+`"],`+
		`"message":"Invalid JSON payload received. Unknown name \"seed\": Cannot find field."}}]`)
	openAI := sends(400, `{"error":{"message":"Unsupported value: 'temperature' does not support 0 with this model."}}`)
	m := newMock(t, gemini, openAI, finishes("stop"))
	var warnings []error
	m.options.Warn = func(err error) { warnings = append(warnings, err) }
	for range 2 {
		if _, err := m.Reply(t.Context(), question); err != nil {
			t.Fatal(err)
		}
	}
	const bare = `{"max_tokens":9,"messages":[{"role":"user","content":"Hi"}],"model":"m"}`
	if len(m.bodies) != 4 || m.bodies[3] != bare || len(warnings) != 2 || !strings.Contains(warnings[0].Error(), "refuses the field seed") {
		t.Error(m.bodies, warnings)
	}
}

func TestAFieldMayBeNamedApartOrWithACapital(t *testing.T) {
	for _, complaint := range []string{`{"message":"Unsupported value.","param":"temperature"}`, `"Temperature must be above 0"`} {
		m := newMock(t, sends(400, `{"error":`+complaint+`}`), finishes("stop"))
		if _, err := m.Reply(t.Context(), question); err != nil || strings.Contains(m.bodies[1], "temperature") {
			t.Error(m.bodies, err)
		}
	}
}

func TestAComplaintThatOnlyQuotesAFieldChangesNothing(t *testing.T) {
	tooLong := sends(422, `{"detail":"too long: {seed: 1}"}`)
	m := newMock(t, tooLong, tooLong, finishes("stop"))
	_, err := m.Reply(t.Context(), question)
	expectFailure(t, err, false, "too long")
	if _, err := m.Reply(t.Context(), question); err != nil || len(m.bodies) != 3 || m.bodies[2] != m.bodies[0] {
		t.Error(m.bodies, err)
	}
}

func TestAURLMayEndInTheRoute(t *testing.T) {
	url := newMock(t, finishes("stop")).listener.URL + "/v1/chat/completions"
	c, err := NewChat(Options{URL: url, Model: "m", Timeout: time.Minute, Concurrency: 1})
	if err == nil {
		_, err = c.Reply(t.Context(), question)
	}
	if err != nil {
		t.Error(err)
	}
}

func TestAzuresURLAndExtraFields(t *testing.T) {
	m := newMock(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "api-version=2025-01-01-preview" || r.Header.Get("Api-Key") != key {
			t.Error(r.URL, r.Header)
		}
		finishes("stop")(w, r)
	})
	for _, path := range []string{"/v1", "/v1/chat/completions"} {
		address := m.listener.URL + path + "?api-version=2025-01-01-preview"
		o := Options{URL: address, Model: "m", Key: key, Timeout: time.Minute, Concurrency: 1}
		azure, err := OpenChat(ChatOptions{Options: o, Extra: map[string]any{"effort": "low", "seed": nil, "temperature": 1}})
		if err == nil {
			_, err = azure.Reply(t.Context(), question)
		}
		const want = `{"effort":"low","max_tokens":9,"messages":[{"role":"user","content":"Hi"}],"model":"m","temperature":1}`
		if err != nil || m.bodies[len(m.bodies)-1] != want {
			t.Error(m.bodies, err)
		}
	}
}

func TestBadOptionsAreRefused(t *testing.T) {
	for _, c := range []struct{ url, key, want string }{
		{"localhost:8000/v1", "", "http or https"},
		{"ftp://localhost/v1", "", "http or https"},
		{"http://me:sk-%zz@localhost", "", "http or https"},
		{"http://me:sk-1@localhost/v1", "", "no credentials"},
		{"http://localhost/v1?key=sk-1", "", "no credentials"},
		{"http://localhost/v1?api-version=1&key=sk-1", "", "no credentials"},
		{"http://localhost/v1", "sk-1\n", "line break"},
		{"http://localhost/v1", "", "must be positive"},
	} {
		_, err := NewChat(Options{URL: c.url, Model: "m", Key: c.key})
		expectFailure(t, err, true, c.want)
	}
}
