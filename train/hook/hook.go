// Package hook runs a user's own reward or tool: a child process that exchanges JSON lines, or a URL that takes JSON.
package hook

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/forage/forage/internal/httpcall"
)

// version is that of the requests.
const version = 1

// Settings apply to every hook.
type Settings struct {
	// The working directory of `reward.command`, `log.command` and each tool's command. If empty, it is the current directory, which a run
	// then records and uses when it resumes.
	Folder string `yaml:"folder"`
	// Seconds that a hook, which is [a reward or tool of your own](hooks.md), may take to reply to one request. It is also how long
	// `log.command` may lag before that is reported, and how long it may take to finish.
	Timeout float64 `yaml:"timeout"`
	// Processes started for each hook's command, or the most requests in flight to each hook's URL, from 1 to 1024.
	Concurrency int `yaml:"concurrency"`
}

// Validate names the first field that is wrong, by its key.
func (s Settings) Validate() error {
	switch {
	case s.Timeout == 0 || s.Timeout > 1e6:
		return errors.New("timeout must be positive, and at most a million seconds")
	case s.Concurrency < 1 || s.Concurrency > 1024:
		return errors.New("concurrency must be from 1 to 1024")
	}
	return nil
}

func (s Settings) timeout() time.Duration { return time.Duration(s.Timeout * float64(time.Second)) }

// A Hook is safe for concurrent use. Its failure is always an error, and never a reward or an observation.
type Hook struct {
	name     string
	server   *httpcall.Client // or else
	children chan *child
	requests atomic.Int64
	leftOver error // found by Close
	details  Details
	speller  *speller
}

// Open takes a shell command or a URL, and names errors after the setting that gave it. Commands start when they are first
// needed, and their error output goes on to log.
func Open(setting, command, url string, s Settings, log io.Writer) (h *Hook, err error) {
	if command == "" {
		h = &Hook{name: setting + ".url"}
		h.server, err = httpcall.New(httpcall.Options{
			URL:         url,
			Timeout:     s.timeout(),
			Retries:     2,
			Concurrency: s.Concurrency,
			LargestBody: mostBytes,
			NoAnswer:    errors.New("no answer"),
			Check:       "the URL",
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.name, err)
		}
		return h, nil
	}
	h = &Hook{name: fmt.Sprintf("%s.command (%s)", setting, command), children: make(chan *child, s.Concurrency)}
	for range s.Concurrency {
		h.children <- &child{command: command, settings: s, log: log}
	}
	return h, nil
}

// Close waits for the calls under way, and ends the processes.
func (h *Hook) Close() {
	for range cap(h.children) {
		if err := (<-h.children).finish(); err != nil {
			h.leftOver = fmt.Errorf("%s: %w", h.name, err)
		}
	}
}

// Err reports, after Close, that a process left a reply that no request had asked for.
func (h *Hook) Err() error { return h.leftOver }

// An echo is the part of any reply that may repeat its request's id.
type echo struct {
	ID *int64 `json:"id"`
}

func (e *echo) answers(id int64) error {
	if e.ID != nil && *e.ID != id {
		return fmt.Errorf(`its reply has the "id" %d, and the request had %d: reply once to each request, in order`, *e.ID, id)
	}
	return nil
}

// A reply is a pointer to a struct that embeds an echo.
type reply interface{ answers(id int64) error }

// call gives the request an id, decodes the answer into reply, and has check look at it.
func (h *Hook) call(ctx context.Context, request map[string]any, reply reply, check func() error) (err error) {
	id := h.requests.Add(1)
	request["id"] = id
	read := func(body []byte) error {
		if err := decode(body, reply); err != nil {
			return err
		}
		if err := reply.answers(id); err != nil {
			return err
		}
		return check()
	}
	if h.server != nil {
		err = h.post(ctx, request, read)
	} else {
		err = h.exchange(ctx, request, read)
	}
	if ctx.Err() != nil || err == nil {
		return ctx.Err()
	}
	return fmt.Errorf("%s: %w", h.name, err)
}

// post reads the body only once the request is over, since a wrong answer would be wrong again if it were retried.
func (h *Hook) post(ctx context.Context, request any, read func([]byte) error) error {
	var body []byte
	err := h.server.Post(ctx, "", request, func(answer []byte) error {
		body = answer
		return nil
	})
	if err != nil {
		return err
	}
	return read(body)
}

// exchange waits for a free process.
func (h *Hook) exchange(ctx context.Context, request any, read func([]byte) error) error {
	select {
	case c := <-h.children:
		err := c.exchange(ctx, request, read)
		h.children <- c
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

var notFinite = regexp.MustCompile(`[:,\[]\s*(NaN|-?Infinity)\b`)

func decode(body []byte, reply any) error {
	body = bytes.TrimSpace(body)
	if found := notFinite.FindSubmatch(body); !json.Valid(body) && found != nil {
		return fmt.Errorf("it returned %s, which is not a finite number: %.200s", found[1], body)
	}
	if !json.Valid(body) || body[0] != '{' {
		return fmt.Errorf("it replied %.200q, and not with a JSON object on one line; print anything else to standard error", body)
	}
	var refusal struct{ Error any }
	if json.Unmarshal(body, &refusal) == nil && refusal.Error != nil {
		return fmt.Errorf("it reported an error: %v", refusal.Error)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields() // a misspelt field would be a silent zero
	if err := decoder.Decode(reply); err != nil {
		return fmt.Errorf("its reply %.200s cannot be used: %s", body, strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}
