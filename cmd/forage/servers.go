package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/model/remote"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/recipe"
)

func (s *session) openServers(c recipe.Sampler, name string, tokenizer *tokenize.Tokenizer, endTokens []int32) (*remote.Sampler, error) {
	servers, err := remote.NewSampler(s.ctx, remote.SamplerOptions{
		Options: remote.Options{Model: cmp.Or(c.Model, name), Key: os.Getenv(c.KeyVariable), Timeout: seconds(c.Timeout), Retries: c.Retries, Concurrency: c.Concurrency},
		URLs:    c.URLs, Tokenizer: tokenizer, Vocabulary: tokenizer.Size(), EndTokens: endTokens, Adapters: c.Adapters,
		Warn: func(cause error) { note("Warning: %v", cause) }, Lags: c.Lag > 0,
	})
	if err != nil {
		return nil, err
	}
	s.atEnd(func() {
		if err := servers.Close(); err != nil {
			note("The last adapter is left behind: %v", err)
		}
	})
	note("Sampling on %s", english.Plural(len(c.URLs), "server", ""))
	return servers, nil
}

// findServers does all the checks that need no weights.
func (t *training) findServers() (err error) {
	switch s := t.settings; {
	case len(s.Sampler.URLs) == 0:
		return nil
	case s.Recipe == recipe.Supervised:
		return usageError{errors.New("sft samples nothing, and would not use sampler.urls")}
	case s.LoRA.Rank == 0:
		return usageError{errors.New("sampler.urls needs LoRA, since vLLM's adapter routes cannot take whole weights: set lora.rank=16, or sample on this machine")}
	case s.Sampler.Adapters == "":
		return usageError{errors.New("sampler.urls needs sampler.adapters, a folder that the servers can read under the same path")}
	}
	name := t.checkpoint.Name()
	if !filepath.IsAbs(name) {
		name, _, _ = strings.Cut(name, "@")
	}
	if t.servers, err = t.openServers(t.settings.Sampler, name, t.checkpoint.Tokenizer, t.checkpoint.EndTokens); err != nil {
		return err
	}
	if context, limit := t.settings.Episode.Context, t.servers.MaxContext(); context > limit {
		return usageError{fmt.Errorf("episode.context is %d, and a server takes only %d tokens: lower it, or raise vLLM's --max-model-len", context, limit)}
	}
	return nil
}

// startServers gives them the policy, checks that they then are the policy, and keeps them so.
func (t *training) startServers() error {
	t.isStale = true
	if err := t.publish(t.ctx); err != nil {
		return err
	}
	prompt, err := t.firstPrompt()
	if err != nil {
		return err
	}
	const enough = 32
	probe := lm.Request{Context: prompt, MaxTokens: min(enough, t.settings.Episode.Context-len(prompt)), Temperature: t.settings.Temperature}
	t.env.Sampler, t.loop.Publish = t.servers, t.publish
	return t.servers.Verify(t.ctx, t.model, probe)
}

// publish gives any servers the policy, unless they have it.
func (t *training) publish(ctx context.Context) error {
	if !t.isStale {
		return nil
	}
	t.isStale = false
	return t.servers.Publish(ctx, t.model.SavePolicy)
}
