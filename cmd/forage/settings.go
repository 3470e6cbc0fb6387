package main

import (
	"fmt"
	"net/url"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/recipe"
)

func (s *session) settings(overrides ...recipe.Override) (recipe.Settings, error) {
	settings, err := recipe.Load(s.isGPU(), overrides...)
	if err != nil {
		return settings, usageError{err}
	}
	if err := bm25.CheckAnalyzer(settings.Retriever.Analyzer); err != nil {
		return settings, usageError{fmt.Errorf("retriever.analyzer: %w", err)}
	}
	// Even a URL that goes unused is saved with a run, so it must hold no secret.
	if settings.Chat.URL != "" {
		if _, err := newServer(settings.Chat); err != nil {
			return settings, usageError{fmt.Errorf("chat.url: %w", err)}
		}
	}
	for key, address := range map[string]string{"index": settings.Index, "retriever.web.url": settings.Retriever.Web.URL} {
		if u, err := url.Parse(address); isServer(address) && (err != nil || u.User != nil || u.RawQuery != "") {
			return settings, usageError{fmt.Errorf("%s must be a URL with no credentials or query", key)}
		}
	}
	return settings, nil
}

// settingsToUse is for a command that does not train. If its model is a run, that is spoken
// to as it was trained, unless the user says otherwise.
func (s *session) settingsToUse(c *cli.Context) (recipe.Settings, error) {
	user, err := overrides(c)
	if err != nil {
		return recipe.Settings{}, err
	}
	settings, err := s.settings(user...)
	dir, _, isRun := rundir.Split(settings.Model)
	if err != nil || !isRun {
		return settings, err
	}
	run, err := rundir.Open(dir)
	if err != nil {
		return settings, err
	}
	return s.inherit(run, user, "episode", "eval", "tools", "hooks", "retriever.analyzer", "retriever.k1", "retriever.b")
}

// inherit takes some settings and sections from a run. A hook that the user names runs where the user is.
func (s *session) inherit(run *rundir.Run, user []recipe.Override, keys ...string) (recipe.Settings, error) {
	trained, err := recipe.ReadConfig(run.ConfigPath())
	if err != nil {
		return recipe.Settings{}, err
	}
	trained = recipe.Within(trained, keys...)
	if own, err := s.settings(user...); err == nil && len(hooksOf(own)) > 0 {
		trained = append(trained, recipe.Set("hooks.folder", ""))
	}
	settings, err := s.settings(append(trained, user...)...)
	if err != nil {
		return settings, err
	}
	return settings, checkHooks(settings, user, run.Dir)
}
