package local

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/model/remote"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/recipe"
)

func (m *Machine) openServers(
	ctx context.Context, s recipe.Sampler, name string, tokenizer *tokenize.Tokenizer, endTokens []int32,
) (*remote.Sampler, error) {
	defer progress.Wait("Asking the servers").End()
	servers, err := remote.NewSampler(ctx, remote.SamplerOptions{
		Options: remote.Options{
			Model: cmp.Or(s.Model, name), Key: os.Getenv(s.KeyVariable),
			Timeout: seconds(s.Timeout), Retries: s.Retries, Concurrency: s.Concurrency,
		},
		URLs: s.URLs, Adapters: s.Adapters, Lags: s.Lag > 0,
		Tokenizer: tokenizer, Vocabulary: tokenizer.Size(), EndTokens: endTokens,
		Warn: func(cause error) { m.note("Warning: %v", cause) },
	})
	if err != nil {
		return nil, err
	}
	m.onClose(func() {
		if err := servers.Close(); err != nil {
			m.note("The last adapter could not be unloaded from the servers: %v", err)
		}
	})
	m.note("Sampling on %s", english.Plural(len(s.URLs), "server", ""))
	return servers, nil
}

// openTrainingServers does all the checks that need no weights. It returns nil if the policy is sampled on this machine.
func (m *Machine) openTrainingServers(ctx context.Context, s recipe.Settings, policy *model.Checkpoint) (*remote.Sampler, error) {
	switch {
	case len(s.Sampler.URLs) == 0:
		return nil, nil
	case s.Needs().Demonstrations:
		return nil, usage.Errorf("%s samples nothing, and would not use sampler.urls: leave that empty", s.Recipe)
	case s.LoRA.Rank == 0:
		return nil, usage.Errorf("sampler.urls needs LoRA, since vLLM's adapter routes cannot take whole weights: " +
			"set lora.rank=16, or sample on this machine")
	case s.Sampler.Adapters == "":
		return nil, usage.Errorf("sampler.urls needs sampler.adapters, a folder that the servers can read under the same path")
	}
	name := policy.Name()
	if !filepath.IsAbs(name) {
		name, _, _ = strings.Cut(name, "@")
	}
	servers, err := m.openServers(ctx, s.Sampler, name, policy.Tokenizer, policy.EndTokens)
	if err != nil {
		return nil, err
	}
	if s.Episode.Context > servers.MaxContext() {
		return nil, usage.Errorf("episode.context is %d, and a server takes only %d tokens: lower it, or raise vLLM's --max-model-len",
			s.Episode.Context, servers.MaxContext())
	}
	return servers, nil
}

// verifyServers gives them the policy, and checks that they then sample as it does.
func (l *loaded) verifyServers(ctx context.Context) error {
	defer progress.Wait("Checking the servers").End()
	if err := l.publish(ctx); err != nil {
		return err
	}
	prompt, err := l.firstPrompt(ctx)
	if err != nil {
		return err
	}
	const enough = 32
	room := l.settings.Episode.Context - len(prompt)
	probe := lm.Request{Context: prompt, MaxTokens: min(enough, room), Temperature: l.settings.Temperature}
	return l.servers.Verify(ctx, l.policy, probe)
}

// publish gives any servers the policy, unless they have it.
func (l *loaded) publish(ctx context.Context) error {
	if l.servers == nil || l.isPublished {
		return nil
	}
	l.isPublished = true
	defer progress.Wait("Publishing the adapter").End()
	return l.servers.Publish(ctx, l.policy.SavePolicy)
}
