package main

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/forage/forage/model/remote"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/recipe"
)

// defaultChatContext holds the 40 passages of a retrieval check.
const defaultChatContext = 8192

// A helper is a frozen model that has been found and checked. A local one is loaded only by open.
type helper struct {
	name string
	open func() (*chat.Client, error)
}

// findHelper finds the server or the model that the chat settings name, or else the settings' own model.
func (s *session) findHelper(settings recipe.Settings) (helper, error) {
	c := settings.Chat
	if c.URL != "" {
		server, err := remote.NewChat(remote.Options{
			URL: c.URL, Model: c.Model, Key: os.Getenv(c.KeyVariable),
			Timeout: time.Duration(c.Timeout * float64(time.Second)), Retries: c.Retries, Concurrency: c.Concurrency,
		})
		if err != nil {
			return helper{}, usageError{fmt.Errorf("chat.url: %w", err)}
		}
		return helper{c.Model, func() (*chat.Client, error) { return chat.New(server, c.URL+" "+c.Model, c), nil }}, nil
	}
	name := cmp.Or(c.Model, settings.Model)
	checkpoint, err := s.find(name)
	if err != nil {
		return helper{}, err
	}
	if c.Context > checkpoint.MaxContext() {
		return helper{}, usageError{fmt.Errorf("chat.context is %d, but %s was made for at most %d tokens", c.Context, name, checkpoint.MaxContext())}
	}
	return helper{name, func() (*chat.Client, error) {
		identity, err := checkpoint.Fingerprint()
		if err != nil {
			return nil, err
		}
		// Its cache is no larger, in tokens, than the policy's.
		context := cmp.Or(c.Context, min(defaultChatContext, checkpoint.MaxContext()))
		settings.Engine.Slots = min(max(settings.Engine.Slots*cmp.Or(settings.Episode.Context, 2048)/context, 1), settings.Engine.Slots)
		settings.Episode.Context = context
		loaded, err := s.load(checkpoint, settings, nil)
		return chat.New(chat.Local(loaded, checkpoint.Tokenizer, context), identity, c), err
	}}, nil
}

func describeUsage(u chat.Usage) string {
	return fmt.Sprintf("%d requests, of which %d failed and %d were unreadable; %d calls made and %d cached; %d tokens in and %d out",
		u.Asked, u.Failed, u.Unreadable, u.Calls, u.Cached, u.PromptTokens, u.ReplyTokens)
}
