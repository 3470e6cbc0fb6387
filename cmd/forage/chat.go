package main

import (
	"cmp"
	"fmt"
	"os"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/model/remote"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/internal/world"
)

// A helper is a frozen model that has been found and checked.
type helper struct {
	name       string
	server     lm.Chat // or else
	checkpoint *model.Checkpoint
	identity   string
	loaded     *model.Model // in training, if it has an engine of its own
}

// findHelper finds the server or the model that the chat settings name, or else the settings' own model.
func (s *session) findHelper(settings recipe.Settings) (h *helper, err error) {
	c := settings.Chat
	h = &helper{name: cmp.Or(c.Model, settings.Model), identity: c.URL + " " + c.Model}
	if c.URL != "" {
		h.server, err = newServer(c)
		return h, err
	}
	if h.checkpoint, err = s.find(h.name); err != nil {
		return nil, err
	}
	if err := checkChatContext(settings, h.checkpoint.Architecture); err != nil {
		return nil, err
	}
	h.identity, err = s.fingerprint(h.checkpoint)
	return h, err
}

// findWriter is findHelper outside training, where the settings' own model may be on servers.
func (s *session) findWriter(settings recipe.Settings) (*helper, error) {
	if len(settings.Sampler.URLs) == 0 || settings.Chat.Model != "" {
		return s.findHelper(settings)
	}
	a, err := s.findAgent(&settings)
	if err != nil {
		return nil, err
	}
	identity, err := a.fingerprint()
	return &helper{name: settings.Model, server: chat.Local(a.env.Sampler, a.env.Tokenizer, a.maxContext), identity: identity}, cmp.Or(err, a.start())
}

func checkChatContext(settings recipe.Settings, helper model.Architecture) error {
	if c, limit := settings.Chat, helper.MaxContext(); c.Context > limit {
		return usageError{fmt.Errorf("chat.context is %d, but %s was made for at most %d tokens", c.Context, cmp.Or(c.Model, settings.Model), limit)}
	}
	return nil
}

func newServer(c chat.Settings) (lm.Chat, error) {
	return remote.NewChat(remote.Options{
		URL: c.URL, Model: c.Model, Key: os.Getenv(c.KeyVariable),
		Timeout: seconds(c.Timeout), Retries: c.Retries, Concurrency: c.Concurrency,
	})
}

// openHelper loads a local helper on its own, with a cache of no more tokens than the policy's.
func (s *session) openHelper(h *helper, settings recipe.Settings) (*chat.Client, error) {
	if h.server != nil {
		return chat.New(h.server, h.identity, settings.Chat), nil
	}
	context, e := chatContext(settings, h.checkpoint.Architecture), &settings.Engine
	slots := cmp.Or(e.Slots, mostOtherSlots)
	slots, e.Slots = min(max(slots*cmp.Or(settings.Episode.Context, 2048)/context, 1), slots), 0
	loaded, err := s.forHelper().loadToUse(h.checkpoint, tenantOf(h.checkpoint.Architecture, settings, context, slots), settings.Deterministic)
	if err != nil {
		return nil, err
	}
	return h.through(loaded, context, settings.Chat), nil
}

func (h *helper) through(sampler lm.Sampler, context int, s chat.Settings) *chat.Client {
	return chat.New(chat.Local(sampler, h.checkpoint.Tokenizer, context), h.identity, s)
}

// input describes a local helper for a run's manifest.
func (h *helper) input() *rundir.Input {
	if h == nil || h.checkpoint == nil {
		return nil
	}
	return &rundir.Input{Name: h.checkpoint.Name(), SHA256: h.identity}
}

const demoJudge = "rules that know the facts of the demo's world"

// judgeOf needs no client for the demo's judge.
func judgeOf(settings recipe.Settings, client *chat.Client) judge.Judge {
	if settings.Judge.Kind == judge.Demo {
		return world.New(lm.Seed(settings.Seed)).Judge()
	}
	return judge.New(client, settings.Judge)
}

func describeUsage(u chat.Usage) string {
	return fmt.Sprintf("%d requests, of which %d failed and %d were unreadable; %d calls made and %d cached; %d tokens in and %d out",
		u.Asked, u.Failed, u.Unreadable, u.Calls, u.Cached, u.PromptTokens, u.ReplyTokens)
}
