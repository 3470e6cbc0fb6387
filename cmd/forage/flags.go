package main

import (
	"flag"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/train/recipe"
)

func textFlag(name, usage string) cli.Flag { return &cli.StringFlag{Name: name, Usage: usage} }

func listFlag(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, KeepSpace: true}
}

func switchFlag(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

func countFlag(name, usage, otherwise string) *cli.IntFlag {
	return &cli.IntFlag{Name: name, Usage: usage, DefaultText: otherwise, Action: func(c *cli.Context, n int) error {
		if n < 1 {
			return usagef(c, "--%s must be at least 1", name)
		}
		return nil
	}}
}

func methodFlag(usage string) cli.Flag {
	return &cli.StringFlag{Name: "recipe", Value: recipe.Names()[0], Usage: usage}
}

func recipeFlag() cli.Flag {
	return methodFlag("Train by this `METHOD`: " + english.WordSeries(recipe.Names(), "or") + ".")
}

func warmStartFlag() cli.Flag {
	return methodFlag("Use the prompts and tools of the `METHOD` that the warm start is for.")
}

func jsonFlag() cli.Flag { return switchFlag("json", "Print the result as JSON.") }

func runFlag() cli.Flag { return textFlag("out", "Keep the run in the new folder `RUN`.") }

func deviceFlag() cli.Flag {
	return &cli.StringFlag{Name: "device", Value: "auto", Usage: "Use this `KIND` of device: cpu, cuda, or auto for any GPU."}
}

const devicesUsage = "Use `N` GPUs, or up to 4 virtual devices of a CPU."

func devicesFlag() cli.Flag { return countFlag("devices", devicesUsage, "every visible GPU") }

func modelFlag() cli.Flag {
	return textFlag("model", "Use this model: a Hugging Face `NAME`, a checkpoint's folder, or a run as RUN, RUN@best or RUN@STEP.")
}

func baseFlag() cli.Flag {
	return textFlag("base", "Take the base model of a LoRA run or adapter from `PATH`, since it has moved.")
}

func dataFlag(what string) cli.Flag {
	return listFlag("data", "Read "+what+" from `FILE`, or from a folder or a pattern of shards. Repeat it for more.")
}

func skipFlag() cli.Flag {
	return switchFlag("skip-bad-rows", "Count the rows that cannot be used, and go on without them.")
}

const indexUsage = "Search the index in `DIR`, a retriever's URL, web:serper or web:serpapi."

func indexFlag() cli.Flag {
	return textFlag("index", indexUsage+" Without it, the paragraphs inside the data are indexed.")
}

// withSettings adds the flags of every command that reads settings.
func withSettings(flags ...cli.Flag) []cli.Flag {
	return append(withSearchSettings(flags...), deviceFlag())
}

// withSearchSettings is withSettings for a command that needs no device.
func withSearchSettings(flags ...cli.Flag) []cli.Flag {
	return append(flags,
		textFlag("config", "Read settings from the YAML `FILE`."),
		listFlag("set", "Change one setting, written as `KEY=VALUE`. Repeat it for more. docs/settings.md lists them all."),
		jsonFlag())
}

// flagSettings pairs the flags that stand for settings with their keys.
var flagSettings = [][2]string{
	{"recipe", "recipe"}, {"model", "model"}, {"base", "base"}, {"index", "index"}, {"steps", "steps"}, {"seed", "seed"},
	{"samples", "eval.samples"}, {"data", "data"}, {"eval-data", "eval.data"}, {"skip-bad-rows", "skip_bad_rows"},
	{"analyzer", "retriever.analyzer"}, {"encoder", "retriever.encoder"},
}

// overrides reads --config, then the flags that stand for settings, then --set.
func overrides(c *cli.Context) (list []recipe.Override, err error) {
	if c.IsSet("config") {
		if list, err = recipe.ReadConfig(c.String("config")); err != nil {
			return nil, usage.Mark(err)
		}
	}
	for _, pair := range flagSettings {
		name, key := pair[0], pair[1]
		values, isList := c.Value(name).(cli.StringSlice)
		switch {
		case !c.IsSet(name):
		case !isList:
			list = append(list, recipe.Set(key, c.Value(name)))
		case name != "index": // of which the setting holds only one
			list = append(list, recipe.Set(key, values.Value()))
		}
	}
	for _, text := range c.StringSlice("set") {
		override, err := recipe.ParseSet(text)
		if err != nil {
			return nil, usage.Mark(err)
		}
		list = append(list, override)
	}
	return list, nil
}

// expect checks that the flags are given, and that there are from least to most arguments.
func expect(c *cli.Context, least, most int, flags ...string) error {
	for _, name := range flags {
		if !c.IsSet(name) || c.String(name) == "" {
			return usagef(c, "--%s is required", name)
		}
	}
	for _, name := range []string{"out", "run", "gpu"} { // which an unset shell variable must not turn off
		if c.IsSet(name) && c.String(name) == "" {
			return usagef(c, "--%s is empty", name)
		}
	}
	switch args := c.Args().Slice(); {
	case len(args) < least:
		return usagef(c, "%s is required", c.Command.ArgsUsage)
	case len(args) > most && strings.Contains(args[most], "="):
		return usagef(c, "unexpected argument %q: a setting is given as --set KEY=VALUE", args[most])
	case len(args) > most:
		return usagef(c, "unexpected argument %q", strings.Join(args[most:], " "))
	}
	return nil
}

// refuseRepeats refuses a second value for a flag that takes one, of which the parser would keep only the last.
func refuseRepeats(c *cli.Context) error {
	counter := flag.NewFlagSet("", flag.ContinueOnError)
	counter.SetOutput(io.Discard)
	values := map[string][]string{}
	for _, f := range c.Command.Flags {
		for _, name := range f.Names() {
			switch f.(type) {
			case *cli.BoolFlag:
				counter.Bool(name, false, "")
			case *cli.StringSliceFlag:
				counter.String(name, "", "")
			default:
				counter.Func(name, "", func(value string) error {
					values[name] = append(values[name], value)
					return nil
				})
			}
		}
	}
	parent := c.Lineage()[1]
	_ = counter.Parse(parent.Args().Tail()) // which have been parsed once already
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if given := values[name]; len(given) > 1 {
			return usagef(c, "--%s takes one value, and was given %q and %q", name, given[0], given[1])
		}
	}
	return nil
}
