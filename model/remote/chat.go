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

	"github.com/forage/forage/model/lm"
)

type chat struct {
	*server
	wantsNewName atomic.Bool
}

// NewChat returns a Chat that posts to {URL}/chat/completions. It does not yet call the server.
func NewChat(o Options) (lm.Chat, error) {
	s, err := newServer(o)
	if err != nil {
		return nil, err
	}
	return &chat{server: s}, nil
}

// No name for the token limit works everywhere. Older servers ignore max_completion_tokens, and write
// without end; OpenAI's reasoning models refuse max_tokens, but say so. So the old name goes first.
// The new name alone is no sign, since vLLM gives both when a prompt is too long.
var oldNameRefused = regexp.MustCompile(`(?i)(unsupported|not supported).*max_completion_tokens`)

func (c *chat) Reply(ctx context.Context, r lm.ChatRequest) (lm.Reply, error) {
	if r.MaxTokens < 1 {
		return lm.Reply{}, fmt.Errorf("asked for a reply of %d tokens", r.MaxTokens)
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
		"model": c.Model, "messages": r.Messages, limitName: r.MaxTokens, "temperature": r.Temperature,
		"seed": r.Seed & math.MaxInt32, // some servers hold it in an int32
	}
	var answer completion
	if err := c.post(ctx, "/chat/completions", request, answer.read); err != nil {
		return lm.Reply{}, err
	}
	choice := answer.Choices[0]
	if choice.FinishReason == "content_filter" || choice.Message.Refusal != "" {
		return lm.Reply{}, fmt.Errorf("%w from %s: refused: %s", lm.ErrNoReply, c.URL, c.brief(cmp.Or(choice.Message.Refusal, "content filter")))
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
		return fmt.Errorf("the answer has no choices: %s", complaint(body))
	}
	// What a server wrote before it gave up is not a whole reply.
	if reason := c.Choices[0].FinishReason; reason == "abort" || reason == "error" {
		return fmt.Errorf("the server stopped writing, with finish_reason %q", reason)
	}
	return nil
}
