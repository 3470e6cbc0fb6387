package main

import (
	"os"

	"github.com/forage/forage/model"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// An agent is a model that has been found, to be sampled and not trained, here or on servers.
type agent struct {
	env         *rollout.Env // which lacks a searcher, and a sampler until it is started
	name        string
	maxContext  int
	fingerprint func() (string, error)
	start       func() error
}

func (s *session) findAgent(settings *recipe.Settings) (agent, error) {
	if len(settings.Sampler.URLs) > 0 {
		return s.findServedAgent(settings)
	}
	checkpoint, env, err := s.findModel(settings)
	if err != nil {
		return agent{}, err
	}
	return agent{env, checkpoint.Name(), checkpoint.MaxContext(), checkpoint.Fingerprint, func() (err error) {
		tenant := tenantOf(checkpoint.Architecture, *settings, settings.Episode.Context, mostOtherSlots)
		env.Sampler, err = s.loadToUse(checkpoint, tenant, settings.Deterministic)
		return err
	}}, nil
}

// findServedAgent reads no weights, so the model may be of any architecture.
func (s *session) findServedAgent(settings *recipe.Settings) (a agent, err error) {
	if a.name, err = checkpointOf(settings.Model); err != nil {
		return a, err
	}
	outline, err := model.FindOutline(s.ctx, a.name, os.Stderr)
	if err != nil {
		return a, err
	}
	s.atEnd(outline.Tokenizer.Close)
	servers, err := s.openServers(settings.Sampler, outline.Base, outline.Tokenizer, outline.EndTokens)
	if err != nil {
		return a, err
	}
	if a.env, err = s.envFor(settings, outline.Tokenizer, servers.MaxContext()); err != nil {
		return a, err
	}
	a.fingerprint = func() (string, error) {
		own, err := outline.Fingerprint()
		return settings.Sampler.Model + " " + own, err
	}
	a.env.Sampler, a.maxContext, a.start = servers, servers.MaxContext(), func() error {
		if outline.Adapter == "" {
			return nil
		}
		return servers.Publish(s.ctx, outline.CopyAdapter)
	}
	return a, nil
}

// loadAgent finds and starts the settings' model.
func (s *session) loadAgent(settings *recipe.Settings, searched corpus) (*rollout.Env, error) {
	a, err := s.findAgent(settings)
	if err != nil {
		return nil, err
	}
	a.env.Searcher = searched.Searcher
	return a.env, a.start()
}

// findModel opens the settings' model on this machine.
func (s *session) findModel(settings *recipe.Settings) (*model.Checkpoint, *rollout.Env, error) {
	checkpoint, err := s.find(settings.Model)
	if err != nil {
		return nil, nil, err
	}
	env, err := s.envFor(settings, checkpoint.Tokenizer, checkpoint.MaxContext())
	return checkpoint, env, err
}

// envFor fits the settings' context to a model, and returns an environment that lacks only a sampler and a searcher.
func (s *session) envFor(settings *recipe.Settings, tokenizer *tokenize.Tokenizer, maxContext int) (env *rollout.Env, err error) {
	if err := settings.FitContext(s.isGPU(), maxContext); err != nil {
		return nil, usageError{err}
	}
	env = &rollout.Env{Protocol: settings.Episode, Tokenizer: tokenizer, Temperature: settings.Temperature}
	if end, isNamed := tokenizer.EndToken(); isNamed {
		env.EndOfReply = []int32{end}
	}
	env.OwnTools, err = s.openTools(*settings)
	return env, err
}
