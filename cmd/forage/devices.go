package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
)

// openDevice is a variable so that a test of many commands can share one.
var openDevice = model.OpenDevice

// chooseDevices reads --device and --devices. A command without the second uses one.
func chooseDevices(c *cli.Context) (kind plugin.Kind, count int, err error) {
	if err := checkDevice(c); err != nil {
		return "", 0, err
	}
	if kind, err = plugin.Choose(c.String("device")); err != nil {
		return "", 0, err
	}
	wanted, isOffered := c.Value("devices").(int)
	if !isOffered {
		wanted = 1
	}
	count, err = kind.Count(wanted)
	return kind, count, err
}

func checkDevice(c *cli.Context) error {
	if name := c.String("device"); name != "auto" && name != "cpu" && name != "cuda" {
		return usagef(c, "unknown device %q: use auto, cpu or cuda", name)
	}
	return nil
}

func (s *session) isGPU() bool { return s.kind == plugin.CUDA }

func (s *session) describeDevices() string {
	switch {
	case s.devices <= 1:
		return s.kind.Describe()
	case s.isGPU():
		return fmt.Sprint(s.devices, " × ", s.kind.Describe())
	}
	return fmt.Sprintf("%s, as %d virtual devices", s.kind.Describe(), s.devices)
}

// openDevice does nothing if the pool is known: the device is open, or only planned for.
func (s *session) openDevice(deterministic bool) (err error) {
	if s.pool != nil {
		return nil
	}
	options := model.DeviceOptions{Kind: string(s.kind), Count: s.devices, Deterministic: deterministic, Progress: os.Stderr}
	if !s.compilesAnew {
		options.ProgramCache = programCache()
	}
	if s.device, err = openDevice(s.ctx, options); err != nil {
		return err
	}
	pool, err := s.device.Pool()
	s.pool = &pool
	return err
}

// programCache returns the folder of compiled programs, or nothing if they are not to be kept.
func programCache() string {
	switch dir := os.Getenv("FORAGE_PROGRAM_CACHE"); dir {
	case "off":
		return ""
	case "":
		cache, err := os.UserCacheDir()
		if err != nil {
			note("Compiled programs are not kept, since FORAGE_PROGRAM_CACHE is not set and %v", err)
			return ""
		}
		return filepath.Join(cache, "forage", "programs")
	default:
		return dir
	}
}

// setAside opens the devices, and gives the last chat.devices of them to a session of their own.
func (s *session) setAside(settings recipe.Settings) error {
	count := settings.Chat.Devices
	if err := s.openDevice(settings.Deterministic); err != nil || count == 0 || s.aside != nil {
		return err
	}
	all, pool := s.device, *s.pool
	if count >= pool.Devices {
		return usageError{fmt.Errorf("chat.devices is %d, which leaves none of %d for the policy: lower it, or raise --devices", count, pool.Devices)}
	}
	s.aside = &session{ctx: s.ctx, kind: s.kind, pool: new(pool)}
	if s.pool.Devices, s.aside.pool.Devices = pool.Devices-count, count; all != nil {
		s.device, s.aside.device = all.Split(s.pool.Devices)
	}
	s.atEnd(func() { s.device, s.pool.Devices, s.aside = all, pool.Devices, nil })
	return nil
}

// shareDevices is setAside outside training, for a command that asks a second model while it samples the first.
func (s *session) shareDevices(settings recipe.Settings) error {
	if settings.Chat.URL != "" || len(settings.Sampler.URLs) > 0 {
		return nil
	}
	return s.setAside(settings)
}

// forHelper returns the session whose devices a second model goes on. What it opens from now on is closed in its turn.
func (s *session) forHelper() *session {
	aside := s.aside
	if aside == nil {
		return s
	}
	opened := len(aside.cleanups)
	s.atEnd(func() { aside.unwind(opened) })
	return aside
}
