package main

import (
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train/recipe"
)

func recipeFlag() cli.Flag {
	return &cli.StringFlag{Name: "recipe", Value: "search-r1", Usage: "the `METHOD`: " + english.WordSeries(recipe.Names(), "or")}
}

func warmStartFlag() cli.Flag {
	return &cli.StringFlag{Name: "recipe", Value: "search-r1", Usage: "the `METHOD` that the warm start is for, whose prompts and tools are used"}
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print the result as JSON", DisableDefaultText: true}
}

func deviceFlag() cli.Flag {
	return &cli.StringFlag{Name: "device", Value: "auto", Usage: "`auto`, cpu or cuda"}
}

const devicesUsage = "use `N` GPUs, or up to 4 virtual devices of a CPU"

func devicesFlag() cli.Flag { return countFlag("devices", devicesUsage, "every visible GPU") }

func modelFlag() cli.Flag {
	return &cli.StringFlag{Name: "model", Usage: "a hub `NAME`, a checkpoint's folder, or a run: RUN, RUN@best or RUN@STEP"}
}

func dataFlag(what string) cli.Flag {
	return &cli.StringSliceFlag{Name: "data", Usage: "a `FILE` of " + what + "; repeat it for more", KeepSpace: true}
}

const indexUsage = "what to search: an index `DIR`, a retriever's URL, web:serper or web:serpapi"

func indexFlag() cli.Flag {
	return &cli.StringFlag{Name: "index", Usage: indexUsage + "; without it, the paragraphs inside the data are indexed"}
}

func outFlag(usage string) cli.Flag { return &cli.StringFlag{Name: "out", Usage: usage} }

func countFlag(name, usage, otherwise string) *cli.IntFlag {
	return &cli.IntFlag{Name: name, Usage: usage, DefaultText: otherwise, Action: func(c *cli.Context, n int) error {
		if n < 1 {
			return usagef(c, "--%s must be at least 1", name)
		}
		return nil
	}}
}

// withSettings adds the flags of every command that reads settings.
func withSettings(flags ...cli.Flag) []cli.Flag {
	return append(withSearchSettings(flags...), deviceFlag())
}

// withSearchSettings is withSettings for a command that needs no device.
func withSearchSettings(flags ...cli.Flag) []cli.Flag {
	return append(flags,
		&cli.StringFlag{Name: "config", Usage: "a YAML `FILE` of settings"},
		&cli.StringSliceFlag{Name: "set", Usage: "one setting, as `KEY=VALUE`; repeat it for more", KeepSpace: true},
		jsonFlag())
}

// overrides reads --config, then the flags that stand for settings, then --set.
func overrides(c *cli.Context) (list []recipe.Override, err error) {
	if c.IsSet("config") {
		if list, err = recipe.ReadConfig(c.String("config")); err != nil {
			return nil, usageError{err}
		}
	}
	for _, name := range []string{"recipe", "model", "index", "steps", "seed"} {
		if _, isList := c.Value(name).(cli.StringSlice); c.IsSet(name) && !isList {
			list = append(list, recipe.Set(name, c.Value(name)))
		}
	}
	if c.IsSet("samples") {
		list = append(list, recipe.Set("eval.samples", c.Int("samples")))
	}
	if c.IsSet("data") {
		list = append(list, recipe.Set("data", c.StringSlice("data")))
	}
	if c.IsSet("eval-data") {
		list = append(list, recipe.Set("eval.data", c.StringSlice("eval-data")))
	}
	for _, text := range c.StringSlice("set") {
		override, err := recipe.ParseSet(text)
		if err != nil {
			return nil, usageError{err}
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
	switch args := c.Args().Slice(); {
	case len(args) < least:
		return usagef(c, "%s is required", c.Command.ArgsUsage)
	case len(args) > most:
		return usagef(c, "unexpected argument %q", strings.Join(args[most:], " "))
	}
	return nil
}
