// Package remote reaches a language model through an OpenAI-compatible server. It is pure Go.
package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/forage/forage/internal/httpcall"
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

// ChatOptions add to Options what only a chat server takes.
type ChatOptions struct {
	Options
	Extra map[string]any // fields for every request; a nil one removes a field of that name
	Warn  func(error)    // if set, is told of a field that the server refuses, and that is left out from then on
}

// azureURL matches the one query that is no secret, and that a server needs.
var azureURL = regexp.MustCompile(`^([^?]*?)(?:/chat/completions)?\?api-version=([\w.-]+)$`)

func (o Options) client() (*httpcall.Client, error) {
	call := httpcall.Options{
		URL: strings.TrimSuffix(o.URL, "/chat/completions"), Key: o.Key, Timeout: o.Timeout, Retries: o.Retries, Concurrency: o.Concurrency,
		LargestBody: 16 << 20, NoAnswer: lm.ErrNoReply, Check: "the URL, the model's name and the key",
	}
	if parts := azureURL.FindStringSubmatch(o.URL); parts != nil {
		call.URL = parts[1]
		call.Query = url.Values{"api-version": {parts[2]}}
		call.Authorize = func(r *http.Request, key string) { r.Header.Set("Api-Key", key) }
	}
	client, err := httpcall.New(call)
	if err == nil && o.Model == "" {
		return nil, errors.New("the name of the server's model is missing: set chat.model or sampler.model")
	}
	return client, err
}

type chat struct {
	*httpcall.Client
	options ChatOptions

	learning sync.Mutex
	refused  map[string]bool // the fields that the server has refused, and then answered without
}

// NewChat is OpenChat with no extra fields and no warnings.
func NewChat(o Options) (lm.Chat, error) { return OpenChat(ChatOptions{Options: o}) }

// OpenChat returns a Chat that posts to {URL}/chat/completions. It does not yet call the server.
func OpenChat(o ChatOptions) (lm.Chat, error) {
	client, err := o.client()
	if err != nil {
		return nil, err
	}
	return &chat{Client: client, options: o, refused: map[string]bool{}}, nil
}

// No name for the token limit works everywhere. Older servers ignore max_completion_tokens, and write
// without end; OpenAI's reasoning models refuse max_tokens, but say so. So the old name goes first.
const oldLimit, newLimit = "max_tokens", "max_completion_tokens"

// refusals match the complaints about each field that a request can do without.
var refusals = map[string]*regexp.Regexp{
	// The new name alone is no sign, since vLLM gives both when a prompt is too long.
	oldLimit:      regexp.MustCompile(`(?i)(unsupported|not supported).*` + newLimit),
	"seed":        regexp.MustCompile(`(?i)\bseed\b`),
	"temperature": regexp.MustCompile(`(?i)\btemperature\b`),
}

func (c *chat) Reply(ctx context.Context, r lm.ChatRequest) (lm.Reply, error) {
	if r.MaxTokens < 1 {
		return lm.Reply{}, fmt.Errorf("a chat request's MaxTokens must be at least 1, and is %d", r.MaxTokens)
	}
	c.learning.Lock()
	without := maps.Clone(c.refused)
	c.learning.Unlock()
	for {
		reply, err := c.complete(ctx, c.requestFor(r, without))
		if err == nil {
			c.remember(without)
		}
		field := c.fieldRefusedIn(err, without)
		if field == "" {
			return reply, err
		}
		without[field] = true
	}
}

// fieldRefusedIn returns a field that was sent and that an error names, if there is one. What the user added stays.
func (c *chat) fieldRefusedIn(err error, without map[string]bool) string {
	if !errors.Is(err, httpcall.ErrBadRequest) {
		return ""
	}
	complaint := strings.Replace(err.Error(), c.URL, "", 1)
	for _, field := range slices.Sorted(maps.Keys(refusals)) {
		if _, isUsers := c.options.Extra[field]; !isUsers && !without[field] && refusals[field].MatchString(complaint) {
			return field
		}
	}
	return ""
}

func (c *chat) remember(without map[string]bool) {
	c.learning.Lock()
	defer c.learning.Unlock()
	for _, field := range slices.Sorted(maps.Keys(without)) {
		if !c.refused[field] && field != oldLimit && c.options.Warn != nil {
			c.options.Warn(fmt.Errorf("%s refuses the field %s, so it is left out, and the server's own default holds", c.URL, field))
		}
		c.refused[field] = true
	}
}

func (c *chat) requestFor(r lm.ChatRequest, without map[string]bool) map[string]any {
	request := map[string]any{
		"model": c.options.Model, "messages": r.Messages, oldLimit: r.MaxTokens, "temperature": r.Temperature,
		"seed": r.Seed & math.MaxInt32, // some servers hold it in an int32
	}
	if without[oldLimit] {
		request[newLimit] = r.MaxTokens
	}
	maps.Copy(request, c.options.Extra)
	maps.DeleteFunc(request, func(field string, value any) bool { return without[field] || value == nil })
	return request
}

func (c *chat) complete(ctx context.Context, request map[string]any) (lm.Reply, error) {
	var answer completion
	if err := c.Post(ctx, "/chat/completions", request, answer.read); err != nil {
		return lm.Reply{}, err
	}
	choice := answer.Choices[0]
	if choice.FinishReason == "content_filter" || choice.Message.Refusal != "" {
		reason := cmp.Or(choice.Message.Refusal, "content filter")
		return lm.Reply{}, fmt.Errorf("%w from %s: refused: %s", lm.ErrNoReply, c.URL, c.Brief(reason))
	}
	return lm.Reply{
		Text: choice.Message.Content, CutOff: choice.FinishReason == "length",
		PromptTokens: answer.Usage.PromptTokens, ReplyTokens: answer.Usage.CompletionTokens,
	}, nil
}

type completion struct {
	Choices []struct {
		Message      struct{ Content, Refusal string }
		FinishReason string `json:"finish_reason"`
	}
	Usage struct {
		PromptTokens     int `json:"prompt_tokens"`
		CompletionTokens int `json:"completion_tokens"`
	}
}

func (c *completion) read(body []byte) error {
	*c = completion{}
	if err := json.Unmarshal(body, c); err != nil {
		return fmt.Errorf("the answer is not a chat completion: %w", err)
	}
	if len(c.Choices) == 0 {
		return fmt.Errorf("the answer has no choices: %s", httpcall.Complaint(body))
	}
	// What a server wrote before it gave up is not a whole reply.
	if reason := c.Choices[0].FinishReason; reason == "abort" || reason == "error" {
		return fmt.Errorf("the server did not finish the reply, with finish_reason %q", reason)
	}
	return nil
}
