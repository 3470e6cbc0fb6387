// Package remote reaches a language model through an OpenAI-compatible server. It is pure Go.
package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync/atomic"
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

func (o Options) client() (*httpcall.Client, error) {
	client, err := httpcall.New(httpcall.Options{
		URL: o.URL, Key: o.Key, Timeout: o.Timeout, Retries: o.Retries, Concurrency: o.Concurrency,
		LargestBody: 16 << 20, NoAnswer: lm.ErrNoReply, Check: "the URL, the model's name and the key",
	})
	if err == nil && o.Model == "" {
		return nil, errors.New("the name of the server's model is missing: set chat.model or sampler.model")
	}
	return client, err
}

type chat struct {
	*httpcall.Client
	model        string
	wantsNewName atomic.Bool
}

// NewChat returns a Chat that posts to {URL}/chat/completions. It does not yet call the server.
func NewChat(o Options) (lm.Chat, error) {
	client, err := o.client()
	if err != nil {
		return nil, err
	}
	return &chat{Client: client, model: o.Model}, nil
}

// No name for the token limit works everywhere. Older servers ignore max_completion_tokens, and write
// without end; OpenAI's reasoning models refuse max_tokens, but say so. So the old name goes first.
// The new name alone is no sign, since vLLM gives both when a prompt is too long.
var oldNameRefused = regexp.MustCompile(`(?i)(unsupported|not supported).*max_completion_tokens`)

func (c *chat) Reply(ctx context.Context, r lm.ChatRequest) (lm.Reply, error) {
	if r.MaxTokens < 1 {
		return lm.Reply{}, fmt.Errorf("a chat request's MaxTokens must be at least 1, and is %d", r.MaxTokens)
	}
	if !c.wantsNewName.Load() {
		reply, err := c.complete(ctx, r, "max_tokens")
		if !errors.Is(err, lm.ErrNoReply) || !oldNameRefused.MatchString(err.Error()) {
			return reply, err
		}
		c.wantsNewName.Store(true)
	}
	return c.complete(ctx, r, "max_completion_tokens")
}

func (c *chat) complete(ctx context.Context, r lm.ChatRequest, limitName string) (lm.Reply, error) {
	request := map[string]any{
		"model": c.model, "messages": r.Messages, limitName: r.MaxTokens, "temperature": r.Temperature,
		"seed": r.Seed & math.MaxInt32, // some servers hold it in an int32
	}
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
