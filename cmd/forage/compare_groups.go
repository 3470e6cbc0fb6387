package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/cmd/forage/internal/groups"
	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/table"
	"github.com/forage/forage/internal/whole"
)

var groupFormats = map[string]func(*groups.Table) string{
	"text": (*groups.Table).Text, "markdown": (*groups.Table).Markdown, "csv": (*groups.Table).CSV, "latex": (*groups.Table).LaTeX,
}

func compareGroups(c *cli.Context) error {
	if err := checkGroupFlags(c); err != nil {
		return err
	}
	specs, err := groupSpecs(c)
	if err != nil {
		return err
	}
	comparison, err := groups.Open(specs)
	if err != nil {
		return err
	}
	var scores *groups.Table
	if comparison.HasScores() || !c.IsSet("plot") {
		if scores, err = comparison.Score(c.String("metric")); err != nil {
			return err
		}
	}
	if err := plotGroups(c, comparison); err != nil {
		return err
	}
	for _, warning := range comparison.Warnings {
		note("Warning: %s.", display.Printable(warning))
	}
	if scores == nil {
		note("There is no table, since the runs have no held-out scores.")
		return nil
	}
	return printGroups(c, scores)
}

func checkGroupFlags(c *cli.Context) error {
	switch {
	case groupFormats[c.String("format")] == nil:
		return usagef(c, "unknown format %q: use text, markdown, csv or latex", c.String("format"))
	case !slices.Contains([]string{"em", "f1", "substring", "recall", "format_rate"}, c.String("metric")):
		return usagef(c, "unknown metric %q: use em, f1, substring, recall or format_rate", c.String("metric"))
	case c.IsSet("curve") && !c.IsSet("plot"):
		return usagef(c, "--curve needs --plot")
	case c.IsSet("plot") && !strings.EqualFold(filepath.Ext(c.String("plot")), ".svg"): // which also spares a file of results
		return usagef(c, "--plot writes SVG, so its file must end in .svg, and %q does not", c.String("plot"))
	}
	return nil
}

// groupSpecs takes in the arguments that a shell makes of --group a=runs/{1,2,3}. Any other has lost its place among the flags.
func groupSpecs(c *cli.Context) ([]string, error) {
	specs := c.StringSlice("group")
	for _, arg := range c.Args().Slice() {
		name, _, isNamed := strings.Cut(arg, "=")
		if !isNamed || !slices.ContainsFunc(specs, func(spec string) bool { return strings.HasPrefix(spec, name+"=") }) {
			return nil, usagef(c, "%q is in no group: write each as in --group 'ppo=runs/ppo-*', with the quotes", arg)
		}
	}
	return slices.Concat(specs, c.Args().Slice()), nil
}

func plotGroups(c *cli.Context, comparison *groups.Comparison) error {
	if !c.IsSet("plot") {
		return nil
	}
	metrics := c.StringSlice("curve")
	if len(metrics) == 0 {
		metrics = []string{"eval/" + c.String("metric")}
	}
	picture, err := comparison.Plot(metrics)
	if err != nil {
		return err
	}
	if err := whole.Replace(c.String("plot"), picture); err != nil {
		return err
	}
	note("Wrote %s", display.Printable(c.String("plot")))
	return nil
}

func printGroups(c *cli.Context, scores *groups.Table) error {
	if c.Bool("json") {
		for _, cell := range scores.Cells() {
			if err := report(c, cell, ""); err != nil {
				return err
			}
		}
		return nil
	}
	for _, name := range scores.Names() {
		if c.String("format") == "latex" && table.NeedsUnicodeTeX(name) {
			note("Warning: %q needs XeLaTeX or LuaLaTeX, and a font that has its letters. pdfLaTeX will print their code points.", name)
		}
	}
	_, err := fmt.Print(groupFormats[c.String("format")](scores))
	return err
}
