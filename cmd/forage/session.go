package main

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
)

// A session is one command's use of a device, and what it must close at the end.
type session struct {
	ctx      context.Context
	kind     plugin.Kind
	devices  int
	device   *model.Device // opened when first needed, so that bad input is refused at once
	pool     *model.Pool   // what the models in use leave of its memory
	aside    *session      // has the devices that are a second model's own, if any
	cleanups []func()
}

// withSession makes the action of a command that needs a device. It names the device first.
func withSession(action func(*cli.Context, *session) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		kind, devices, err := chooseDevices(c)
		if err != nil {
			return err
		}
		s := &session{ctx: c.Context, kind: kind, devices: devices}
		note("Device: %s", s.describeDevices())
		defer s.unwind(0)
		return action(c, s)
	}
}

// withSearch makes the action of a command that needs settings, but no device.
func withSearch(action func(*cli.Context, *session, recipe.Settings) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		s := &session{ctx: c.Context}
		defer s.unwind(0)
		settings, err := s.settingsToUse(c)
		if err != nil {
			return err
		}
		return action(c, s, settings)
	}
}

func (s *session) atEnd(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// unwind closes all but the first few things opened.
func (s *session) unwind(kept int) {
	for _, cleanup := range slices.Backward(s.cleanups[kept:]) {
		cleanup()
	}
	s.cleanups = s.cleanups[:kept]
}

func (s *session) settings(overrides ...recipe.Override) (recipe.Settings, error) {
	settings, err := recipe.Load(s.isGPU(), overrides...)
	if err != nil {
		return settings, usageError{err}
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

// openCheckpoint finds and verifies RUN, RUN@best or RUN@STEP.
func openCheckpoint(name string, modelOnly bool) (run *rundir.Run, c rundir.Checkpoint, err error) {
	dir, which, _ := rundir.Split(name)
	if run, err = rundir.Open(dir); err == nil {
		c, err = run.Find(which)
	}
	if err == nil {
		err = rundir.Verify(c.Dir, modelOnly)
	}
	if errors.Is(err, rundir.ErrDamaged) {
		err = fmt.Errorf("%w; name another as %s@STEP", err, dir)
	}
	return run, c, err
}

// checkpointOf turns the name of a run into that of a checkpoint, and leaves any other as it is.
func checkpointOf(name string) (string, error) {
	if _, _, isRun := rundir.Split(name); !isRun {
		return name, rundir.Verify(name, true)
	}
	_, c, err := openCheckpoint(name, true)
	return c.Dir, err
}

// find opens a hub name, a checkpoint's folder, or a checkpoint of a run.
func (s *session) find(name string) (*model.Checkpoint, error) {
	name, err := checkpointOf(name)
	if err != nil {
		return nil, err
	}
	checkpoint, err := model.Find(s.ctx, name, os.Stderr)
	if err == nil {
		s.atEnd(checkpoint.Close)
	}
	return checkpoint, err
}

// load takes options from a plan, which has opened the device.
func (s *session) load(checkpoint *model.Checkpoint, o model.Options) (*model.Model, error) {
	loaded, err := model.Load(s.device, checkpoint, o)
	if err == nil {
		s.atEnd(loaded.Close)
	}
	return loaded, err
}
