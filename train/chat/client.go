// Package chat asks a second model for replies of a set form. It caches them, has unreadable ones
// corrected, and keeps failure apart from every value that a reply could have.
package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/forage/forage/internal/memo"
	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/internal/thought"
)

// ErrUnreadable marks a reply that came, but not in the form asked for. It comes with lm.ErrNoReply.
var ErrUnreadable = errors.New("unreadable")

// A Client asks one model. It is safe for concurrent use, and makes no caller wait for another's reply.
type Client struct {
	chat     lm.Chat
	identity string
	settings Settings
	tally    tally
}

// New returns a client. Identity tells the model from all others that may share the cache.
func New(c lm.Chat, identity string, s Settings) *Client {
	return &Client{chat: c, identity: identity, settings: s, tally: tally{limit: s.MaxFailureRate}}
}

// Ask returns what read makes of the reply. Read decides whether one that was cut off will do, and its
// error is shown to the model. If Ask's error wraps lm.ErrNoReply, this request alone has failed; any
// other, such as too many of those, should end the job.
func Ask[T any](ctx context.Context, c *Client, r lm.ChatRequest, read func(lm.Reply) (T, error)) (T, error) {
	var none T
	outcome, err := c.tally.start()
	if err != nil {
		return none, err
	}
	value, err := converse(ctx, c, r, read)
	if err := c.tally.finish(outcome, err); err != nil {
		return none, err
	}
	return value, nil
}

// Usage returns the totals so far.
func (c *Client) Usage() Usage { return c.tally.totals() }

// Check applies chat.max_failure_rate however few the requests have been. It is for the end of a job.
func (c *Client) Check() error { return c.tally.check() }

func converse[T any](ctx context.Context, c *Client, r lm.ChatRequest, read func(lm.Reply) (T, error)) (value T, err error) {
	for corrections := 0; ; corrections++ {
		reply, err := c.reply(ctx, r)
		if err != nil {
			return value, err
		}
		hadText := strings.TrimSpace(reply.Text) != ""
		reply.Text = thought.Without(reply.Text)
		cause := errors.New("it is empty")
		if strings.TrimSpace(reply.Text) != "" {
			value, cause = read(reply)
		} else if reply.CutOff {
			cause = fmt.Errorf("it is empty after all %d tokens were spent", r.MaxTokens)
		}
		if cause == nil {
			return value, nil
		}
		if corrections >= c.settings.Corrections {
			if hadText && reply.CutOff && reply.Text == "" {
				cause = fmt.Errorf("%w on a thought, which chat.thinking=off may prevent", cause)
			}
			return value, fmt.Errorf("%w: %w: %w; the reply starts %.120q", lm.ErrNoReply, ErrUnreadable, cause, reply.Text)
		}
		r.Messages = slices.Concat(r.Messages, []lm.Message{
			{Role: "assistant", Content: reply.Text},
			{Role: "user", Content: template.Fill(c.settings.CorrectionPrompt, "cause", cause.Error())},
		})
	}
}

func (c *Client) reply(ctx context.Context, r lm.ChatRequest) (lm.Reply, error) {
	if err := ctx.Err(); err != nil { // the cache would not notice
		return lm.Reply{}, err
	}
	key := struct {
		Chat    string         `json:"chat"`
		Request lm.ChatRequest `json:"request"`
	}{c.identity, r}
	reply, wasStored, err := memo.Do(c.settings.Cache, key, func() (lm.Reply, error) {
		reply, err := c.chat.Reply(ctx, r)
		c.tally.called(reply)
		return reply, err
	})
	if wasStored {
		c.tally.cached()
	}
	return reply, err
}
