package main

import (
	"context"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/device/plugin"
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

	compilesAnew bool // and neither reads nor writes the folder of compiled programs
	isDryRun     bool // so that no weights are downloaded or read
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
