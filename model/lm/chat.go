package lm

import (
	"context"
	"errors"
)

// A Chat is a frozen model that is spoken to in text: a writer, a judge or a simulator.
// Reply blocks, and is safe for concurrent use.
type Chat interface {
	Reply(ctx context.Context, r ChatRequest) (Reply, error)
}

// ErrNoReply marks the failure of one request, after which others may succeed. It is never
// a score. Any other error from a Chat means that there is no use in going on.
var ErrNoReply = errors.New("no usable reply")

// A ChatRequest asks for the assistant's next message.
type ChatRequest struct {
	Messages    []Message `json:"messages"`
	MaxTokens   int       `json:"max_tokens"`
	Temperature float64   `json:"temperature"`
	Seed        Seed      `json:"seed"`
}

// A Reply is the assistant's message, and what it cost.
type Reply struct {
	Text         string `json:"text"`
	CutOff       bool   `json:"cut_off,omitempty"` // it reached MaxTokens
	PromptTokens int    `json:"prompt_tokens"`
	ReplyTokens  int    `json:"reply_tokens"`
}
