package local

import (
	"context"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// Agent loads the settings' model, or connects to the servers of sampler.urls, and returns an environment in which it searches.
func (m *Machine) Agent(ctx context.Context, settings recipe.Settings, searcher search.Searcher) (*rollout.Env, error) {
	a, err := m.findAgent(ctx, settings)
	if err != nil {
		return nil, err
	}
	return a.start(searcher)
}

// An agent is a model that has been found, to be sampled and not trained, here or on servers.
type agent struct {
	prompter
	name        string
	maxContext  int
	fingerprint func() (string, error)
	load        func() (lm.Sampler, error)
}

func (a agent) start(searcher search.Searcher) (*rollout.Env, error) {
	sampler, err := a.load()
	if err != nil {
		return nil, err
	}
	return a.env(sampler, searcher), nil
}

func (m *Machine) findAgent(ctx context.Context, settings recipe.Settings) (agent, error) {
	if len(settings.Sampler.URLs) > 0 {
		return m.findServedAgent(ctx, settings)
	}
	checkpoint, err := m.findCheckpoint(ctx, policyOf(settings), model.Finder.Find)
	if err != nil {
		return agent{}, err
	}
	p, err := m.newPrompter(settings, checkpoint.Tokenizer, checkpoint.MaxContext())
	if err != nil {
		return agent{}, err
	}
	load := func() (lm.Sampler, error) {
		on, err := m.openDevices(ctx, settings.Deterministic)
		if err != nil {
			return nil, err
		}
		return m.loadUntrained(on, checkpoint, tenantOf(checkpoint.Architecture, settings, p.protocol.Context, mostInferenceSlots))
	}
	return agent{p, checkpoint.Name(), checkpoint.MaxContext(), checkpoint.Fingerprint, load}, nil
}

// findServedAgent reads no weights, so the model may be of any architecture.
func (m *Machine) findServedAgent(ctx context.Context, settings recipe.Settings) (agent, error) {
	name, err := rundir.ResolveModel(settings.Model)
	if err != nil {
		return agent{}, err
	}
	outline, err := findModel(ctx, m, policyOf(settings), model.Finder.Outline)
	if err != nil {
		return agent{}, err
	}
	m.onClose(outline.Tokenizer.Close)
	servers, err := m.openServers(ctx, settings.Sampler, outline.Base, outline.Tokenizer, outline.EndTokens)
	if err != nil {
		return agent{}, err
	}
	p, err := m.newPrompter(settings, outline.Tokenizer, servers.MaxContext())
	if err != nil {
		return agent{}, err
	}
	fingerprint := func() (string, error) {
		own, err := outline.Fingerprint()
		return settings.Sampler.Model + " " + own, err
	}
	load := func() (lm.Sampler, error) {
		if outline.Adapter == "" {
			return servers, nil
		}
		defer progress.Wait("Publishing the adapter").End()
		return servers, servers.Publish(ctx, outline.CopyAdapter)
	}
	return agent{p, name, servers.MaxContext(), fingerprint, load}, nil
}

// A finder is model.Finder's Find or, where no weights are to be downloaded, its Preview.
type finder = finding[*model.Checkpoint]

// findCheckpoint opens a hub name, a checkpoint's folder, or a checkpoint of a run.
func (m *Machine) findCheckpoint(ctx context.Context, w wanted, find finder) (*model.Checkpoint, error) {
	checkpoint, err := findModel(ctx, m, w, find)
	if err != nil {
		return nil, err
	}
	m.onClose(checkpoint.Close)
	return checkpoint, nil
}

// A prompter says how one model is spoken to, whatever samples it and whatever it searches.
type prompter struct {
	protocol    rollout.Protocol // whose context fits the model
	tokenizer   *tokenize.Tokenizer
	temperature float64
	tools       map[rollout.Tool]rollout.OwnTool
}

func (m *Machine) newPrompter(settings recipe.Settings, tokenizer *tokenize.Tokenizer, maxContext int) (prompter, error) {
	if err := settings.FitContext(m.IsGPU(), maxContext); err != nil {
		return prompter{}, usage.Mark(err)
	}
	m.warnOfIdleThinking("episode.thinking", settings.Episode.Thinking, tokenizer, settings.Episode.Template)
	tools, err := m.openTools(settings)
	return prompter{settings.Episode, tokenizer, settings.Temperature, tools}, err
}

// env needs no sampler if it is only to write prompts.
func (p prompter) env(sampler lm.Sampler, searcher search.Searcher) *rollout.Env {
	var endOfReply []int32
	if end, isNamed := p.tokenizer.EndToken(); isNamed {
		endOfReply = []int32{end}
	}
	return &rollout.Env{
		Protocol: p.protocol, Tokenizer: p.tokenizer, Temperature: p.temperature, EndOfReply: endOfReply, OwnTools: p.tools,
		Sampler: sampler, Searcher: searcher,
	}
}
