package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check the driver, plugin and libraries, or install them for an offline machine",
		UsageText: "forage doctor\nforage doctor --device cuda --install plugins/",
		Flags: []cli.Flag{
			deviceFlag(), devicesFlag(),
			&cli.StringFlag{Name: "install", Usage: "copy the device's plugin and libraries into `DIR`"},
			countFlag("cuda", "install for this `RELEASE` of CUDA, 12 or 13", "the driver's"),
			jsonFlag(),
		},
		Action: func(c *cli.Context) error {
			if err := errors.Join(expect(c, 0, 0), checkDevice(c)); err != nil {
				return err
			}
			if c.IsSet("install") {
				return installPlugin(c)
			}
			return diagnose(c)
		},
	}
}

func installPlugin(c *cli.Context) (err error) {
	if err := expect(c, 0, 0, "install"); err != nil {
		return err
	}
	kind, dir := plugin.Kind(c.String("device")), c.String("install")
	if kind == "auto" {
		if kind, err = plugin.Choose("auto"); err != nil {
			return err
		}
	}
	if err := plugin.Install(c.Context, kind, c.Int("cuda"), dir, os.Stderr); err != nil {
		return err
	}
	return report(c, map[string]any{"device": kind, "installed": dir}, "Installed the %s plugin in %s", kind, dir)
}

// kernelsCheck says what a CPU computes with, and what else engine.kernels may name here.
func kernelsCheck() plugin.Check {
	var names []string
	for _, set := range cpu.Available() {
		names = append(names, set.String())
	}
	found := fmt.Sprintf("%s in use; engine.kernels can choose from %s", cpu.Fastest(), strings.Join(names, ", "))
	return plugin.Check{Name: "CPU kernels", Found: found}
}

func diagnose(c *cli.Context) error {
	last := plugin.Check{Name: "device"}
	s := &session{ctx: c.Context, compilesAnew: true}
	var err error
	if s.kind, s.devices, err = chooseDevices(c); err == nil {
		err = s.openDevice(false)
	}
	if err != nil {
		last.Found, last.Fix = "unusable", err.Error()
	} else if err := s.device.Test(); err != nil {
		last.Found, last.Fix = s.describeDevices()+" starts, but cannot compute", err.Error()
	} else {
		last.Found = s.describeDevices() + " compiles and computes"
	}

	for _, check := range append(plugin.Diagnose(), kernelsCheck(), last) {
		line, fix := map[string]string{"name": check.Name, "found": check.Found}, ""
		if check.Fix != "" {
			line["fix"], fix = check.Fix, "\n  fix: "+check.Fix
		}
		if err := report(c, line, "%s: %s%s", check.Name, check.Found, fix); err != nil {
			return err
		}
	}
	if last.Fix != "" {
		return errors.New("the device cannot be used")
	}
	return nil
}
