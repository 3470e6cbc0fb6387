package local

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/model/remote"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/internal/thought"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/internal/world"
)

// A secondModel judges, simulates searches or writes data, and is not trained. It is on a server, or else in a checkpoint.
type secondModel struct {
	name       string
	server     lm.Chat
	checkpoint *model.Checkpoint
	identity   func() (string, error) // under which its replies are cached
	yarn       float64                // which changes them too
}

// findSecond finds the server or the model that the chat settings name, or else the settings' own model.
func (m *Machine) findSecond(ctx context.Context, settings recipe.Settings, find finder) (*secondModel, error) {
	c := settings.Chat
	name := cmp.Or(c.Model, settings.Model)
	if c.URL != "" {
		server, err := m.newChatServer(c)
		identity := func() (string, error) { return c.URL + " " + c.Model + string(c.Extra), nil }
		return &secondModel{name: name, server: server, identity: identity}, err
	}
	checkpoint, err := m.findCheckpoint(ctx, secondOf(settings), find)
	if err != nil {
		return nil, err
	}
	if err := checkChatContext(settings, checkpoint.Architecture); err != nil {
		return nil, err
	}
	m.warnOfIdleThinking("chat.thinking", c.Thinking, checkpoint.Tokenizer, "")
	identity := sync.OnceValues(checkpoint.Fingerprint)
	return &secondModel{name: name, checkpoint: checkpoint, identity: identity, yarn: secondOf(settings).yarn}, nil
}

// secondOf is the settings' own model, unless they name a second.
func secondOf(s recipe.Settings) wanted {
	if s.Chat.Model != "" {
		return wanted{name: s.Chat.Model}
	}
	return policyOf(s)
}

// findWriter is findSecond outside training, where the settings' own model may be on servers.
func (m *Machine) findWriter(ctx context.Context, settings recipe.Settings) (*secondModel, error) {
	if len(settings.Sampler.URLs) == 0 || settings.Chat.Model != "" {
		return m.findSecond(ctx, settings, model.Finder.Find)
	}
	a, err := m.findAgent(ctx, settings)
	if err != nil {
		return nil, err
	}
	servers, err := a.load()
	if err != nil {
		return nil, err
	}
	server := chat.Local(servers, thinker{a.tokenizer, settings.Chat.Thinking}, a.maxContext)
	return &secondModel{name: settings.Model, server: server, identity: a.fingerprint}, nil
}

func checkChatContext(settings recipe.Settings, second model.Architecture) error {
	if c := settings.Chat; c.Context > second.MaxContext() {
		return usage.Errorf("chat.context is %d, but %s was made for at most %d tokens: lower it",
			c.Context, cmp.Or(c.Model, settings.Model), second.MaxContext())
	}
	return nil
}

func chatContext(settings recipe.Settings, second model.Architecture) int {
	const holdsARetrievalCheck = 8192 // with its 40 passages
	if settings.Chat.Context > 0 {
		return settings.Chat.Context
	}
	return min(holdsARetrievalCheck, second.MaxContext())
}

func (m *Machine) newChatServer(c chat.Settings) (lm.Chat, error) {
	return remote.OpenChat(remote.ChatOptions{
		Options: remote.Options{
			URL: c.URL, Model: c.Model, Key: os.Getenv(c.KeyVariable),
			Timeout: seconds(c.Timeout), Retries: c.Retries, Concurrency: c.Concurrency,
		},
		Extra: extraFields(c),
		Warn:  func(cause error) { m.warn(cause.Error()) },
	})
}

// openSecond is for use outside training. A local model gets a cache of no more tokens than the policy's.
func (m *Machine) openSecond(ctx context.Context, second *secondModel, settings recipe.Settings) (*chat.Client, error) {
	if second.server != nil {
		return second.client(second.server, settings.Chat)
	}
	if _, err := m.openDevices(ctx, settings.Deterministic); err != nil {
		return nil, err
	}
	length := chatContext(settings, second.checkpoint.Architecture)
	policySlots := cmp.Or(settings.Engine.Slots, mostInferenceSlots)
	policyTokens := policySlots * cmp.Or(settings.Episode.Context, 2048)
	mostSlots := min(max(policyTokens/length, 1), policySlots)
	settings.Engine.Slots = 0
	tenant := tenantOf(second.checkpoint.Architecture, settings, length, mostSlots)
	loaded, err := m.loadUntrained(m.secondDevices(), second.checkpoint, tenant)
	if err != nil {
		return nil, err
	}
	return second.localClient(loaded, length, settings.Chat)
}

func (s *secondModel) client(replier lm.Chat, settings chat.Settings) (*chat.Client, error) {
	identity, err := s.identity()
	if err != nil {
		return nil, err
	}
	if thought.Variables(settings.Thinking) != nil {
		identity += " thinking " + settings.Thinking
	}
	if s.yarn != 0 {
		identity += fmt.Sprint(" yarn ", s.yarn)
	}
	return chat.New(replier, identity, settings), nil
}

func (s *secondModel) localClient(sampler lm.Sampler, context int, settings chat.Settings) (*chat.Client, error) {
	return s.client(chat.Local(sampler, thinker{s.checkpoint.Tokenizer, settings.Thinking}, context), settings)
}

// architecture is empty unless there is a second model on this machine.
func (s *secondModel) architecture() model.Architecture {
	if s == nil || s.checkpoint == nil {
		return model.Architecture{}
	}
	return s.checkpoint.Architecture
}

// judgeOf needs no client for the demo's judge.
func judgeOf(settings recipe.Settings, client *chat.Client) judge.Judge {
	if settings.Judge.Kind == judge.Demo {
		return world.New(lm.Seed(settings.Seed)).Judge()
	}
	return judge.New(client, settings.Judge)
}

func describeUsage(name string, u chat.Usage) string {
	return fmt.Sprintf("%s: %d requests, of which %d failed and %d were unreadable; %d calls made and %d cached; %d tokens in and %d out",
		name, u.Asked, u.Failed, u.Unreadable, u.Calls, u.Cached, u.PromptTokens, u.ReplyTokens)
}
