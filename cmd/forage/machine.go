package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

// openedDevice lets a test of many commands share one device.
var openedDevice *model.Device

// A machineAction is a command's work, on a machine that is closed after it.
type machineAction func(*cli.Context, *local.Machine) error

// onDevices makes the action of a command that takes --device. It names the devices first.
func onDevices(action machineAction) cli.ActionFunc {
	return func(c *cli.Context) error {
		options, err := deviceOptions(c)
		if err != nil {
			return err
		}
		return onMachine(c, options, func(c *cli.Context, m *local.Machine) error {
			note("Device: %s", m)
			return action(c, m)
		})
	}
}

// onCPU makes the action of a command that needs no GPU, which may be busy training.
func onCPU(action machineAction) cli.ActionFunc {
	return func(c *cli.Context) error { return onMachine(c, local.Options{Device: "cpu"}, action) }
}

// onCPUUnless is onCPU, or onDevices if the retriever's settings need them for an encoder or a reranker.
func onCPUUnless(needsDevices func(recipe.Retriever) bool, action machineAction) cli.ActionFunc {
	return func(c *cli.Context) error {
		user, _ := overrides(c) // the action reports what is wrong with them
		settings, _ := recipe.Load(false, recipe.Within(user, "retriever")...)
		if needsDevices(settings.Retriever) {
			return onDevices(action)(c)
		}
		return onCPU(action)(c)
	}
}

func ranksByModels(r recipe.Retriever) bool {
	return r.Mode == "dense" || r.Mode == "hybrid" || r.Reranker != ""
}

func onMachine(c *cli.Context, options local.Options, action machineAction) error {
	options.Log = stderr
	options.Progress = progress.Items
	options.Version = version
	options.Opened = openedDevice
	m, err := local.New(options)
	if err != nil {
		return err
	}
	err = action(c, m)
	m.Close()
	return errors.Join(err, m.Err())
}

// deviceOptions reads --device and --devices. A command without the second uses one device.
func deviceOptions(c *cli.Context) (local.Options, error) {
	name := c.String("device")
	if name != "auto" && name != "cpu" && name != "cuda" {
		return local.Options{}, usagef(c, "unknown device %q: use auto, cpu or cuda", name)
	}
	count, isOffered := c.Value("devices").(int)
	if !isOffered {
		count = 1
	}
	return local.Options{Device: name, Devices: count}, nil
}

// inferenceSettings reads the flags of a command that does not train.
func inferenceSettings(c *cli.Context, m *local.Machine) (recipe.Settings, error) {
	user, err := overrides(c)
	if err != nil {
		return recipe.Settings{}, err
	}
	return m.InferenceSettings(user...)
}
