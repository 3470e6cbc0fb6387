package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/device/cpu"
	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/train/run/local"
)

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "Check the driver, XLA's plugin and the libraries, or install them for an offline machine.",
		UsageText: "forage doctor\nforage doctor --device cuda --install plugins/",
		Flags: []cli.Flag{
			deviceFlag(), devicesFlag(),
			textFlag("install", "Copy the device's plugin and libraries into `DIR`."),
			countFlag("cuda", "Install for this `RELEASE` of CUDA, 12 or 13.", "the driver's"),
			jsonFlag(),
		},
		Action: func(c *cli.Context) error {
			if err := expect(c, 0, 0); err != nil {
				return err
			}
			options, err := deviceOptions(c)
			if err != nil {
				return err
			}
			if c.IsSet("install") {
				return installPlugin(c)
			}
			return diagnose(c, options)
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
	if err := plugin.Install(c.Context, kind, c.Int("cuda"), dir, stderr); err != nil {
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

func deviceCheck(c *cli.Context, options local.Options) plugin.Check {
	options.NoProgramCache = true
	var devices string
	err := onMachine(c, options, func(c *cli.Context, m *local.Machine) error {
		devices = m.String()
		return m.Test(c.Context)
	})
	if err != nil {
		return plugin.Check{Name: "device", Found: "unusable", Fix: err.Error()}
	}
	return plugin.Check{Name: "device", Found: devices + " compiles and computes"}
}

func diagnose(c *cli.Context, options local.Options) error {
	device := deviceCheck(c, options)
	for _, check := range append(plugin.Diagnose(), kernelsCheck(), device) {
		value := map[string]string{"name": check.Name, "found": check.Found}
		text := check.Name + ": " + check.Found
		if check.Fix != "" {
			value["fix"] = check.Fix
			text += "\n  fix: " + check.Fix
		}
		if err := report(c, value, "%s", text); err != nil {
			return err
		}
	}
	if device.Fix != "" {
		return errors.New("the device cannot be used")
	}
	return nil
}
