package main

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/table"
	"github.com/forage/forage/train/eval"
)

func compareCommand() *cli.Command {
	return &cli.Command{
		Name: "compare", Usage: "Compare files of results from forage eval --out, or groups of seeds.", ArgsUsage: "RESULTS",
		UsageText: "forage compare before.jsonl after.jsonl --format markdown\n" +
			"forage compare --group 'grpo=runs/grpo-*' --group 'ppo=runs/ppo-*' --format latex --plot curves.svg",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "format", Value: "text", Usage: "Print in this `FORMAT`: text, markdown, csv or, for groups, latex."},
			listFlag("group", "Add seeds to a group, as `NAME=PATH`: a file of results, a run, or a quoted pattern. Repeat it for more."),
			&cli.StringFlag{Name: "metric", Value: "em", Usage: "Score groups by `METRIC`: em, f1, substring, recall or format_rate."},
			textFlag("plot", "Draw the curves of the groups' runs in `FILE`, as SVG."),
			listFlag("curve", "Plot the logged `METRIC`, such as reward, in place of the held-out score. Repeat it for more panels."),
			jsonFlag(),
		},
		Action: compare,
	}
}

func compare(c *cli.Context) error {
	if c.IsSet("group") {
		return compareGroups(c)
	}
	if slices.ContainsFunc([]string{"metric", "plot", "curve"}, c.IsSet) || c.String("format") == "latex" {
		return usagef(c, "--metric, --plot, --curve and --format latex need --group NAME=PATH")
	}
	if err := expect(c, 1, math.MaxInt); err != nil {
		return err
	}
	writers := map[string]func([]eval.Difference) error{"text": writeText, "markdown": writeMarkdown, "csv": writeCSV}
	write := writers[c.String("format")]
	if write == nil {
		return usagef(c, "unknown format %q: use text, markdown or csv", c.String("format"))
	}
	differences, err := differencesOf(c.Args().Slice())
	if err != nil {
		return err
	}
	if differences == nil {
		return usagef(c, "give two files of results, or one that has two modes")
	}
	warned := map[string]bool{}
	for _, d := range differences {
		for _, warning := range d.Warnings {
			if text := fmt.Sprintf("Warning: between %s and %s, %s.", d.Baseline, d.Other, warning); !warned[text] {
				note("%s", display.Printable(text))
				warned[text] = true
			}
		}
	}
	if !c.Bool("json") {
		return write(differences)
	}
	for _, d := range differences {
		if err := report(c, d, ""); err != nil {
			return err
		}
	}
	return nil
}

// differencesOf compares each mode of each later file with the first file's same mode, or else with its first.
// A file on its own has its later modes compared with its first.
func differencesOf(paths []string) (all []eval.Difference, err error) {
	defer progress.Wait("Comparing").End()
	var baselines []eval.System
	for i, path := range paths {
		rows, err := eval.ReadRows(path)
		if err != nil {
			return nil, err
		}
		if len(rows) == 0 {
			return nil, fmt.Errorf("%s:1: the file holds no results", path)
		}
		systems := eval.Systems(path, rows)
		if i == 0 && len(paths) == 1 {
			baselines, systems = systems[:1], systems[1:]
		} else if i == 0 {
			baselines, systems = systems, nil
		}
		for _, other := range systems {
			same := slices.IndexFunc(baselines, func(s eval.System) bool { return s.Rows[0].Mode == other.Rows[0].Mode })
			differences, err := eval.Compare(baselines[max(same, 0)], other)
			if err != nil {
				return nil, err
			}
			all = append(all, differences...)
		}
	}
	return all, nil
}

// tableOf passes the users' own texts through escape.
func tableOf(differences []eval.Difference, escape func(string) string) [][]string {
	rows := [][]string{{"data", "baseline", "other", "metric", "n", "from", "to", "difference", "95% interval"}}
	for _, d := range differences {
		rows = append(rows, []string{
			escape(d.Data), escape(d.Baseline), escape(d.Other), d.Metric, strconv.Itoa(d.N),
			fmt.Sprintf("%.3f", d.From), fmt.Sprintf("%.3f", d.To), fmt.Sprintf("%+.3f", d.Difference),
			fmt.Sprintf("%+.3f to %+.3f", d.Interval[0], d.Interval[1]),
		})
	}
	return rows
}

func writeText(differences []eval.Difference) error {
	_, err := fmt.Print(table.Text(tableOf(differences, table.OneLine)))
	return err
}

func writeMarkdown(differences []eval.Difference) error {
	_, err := fmt.Print(table.Markdown(tableOf(differences, table.InMarkdown)))
	return err
}

func writeCSV(differences []eval.Difference) error {
	rows := [][]string{
		{"data", "baseline", "other", "metric", "n", "baseline_mean", "other_mean", "difference", "low", "high", "warnings"},
	}
	for _, d := range differences {
		row := []string{table.InCSV(d.Data), table.InCSV(d.Baseline), table.InCSV(d.Other), d.Metric, strconv.Itoa(d.N)}
		for _, number := range []float64{d.From, d.To, d.Difference, d.Interval[0], d.Interval[1]} {
			row = append(row, strconv.FormatFloat(number, 'f', 6, 64))
		}
		rows = append(rows, append(row, strings.Join(d.Warnings, ". ")))
	}
	return csv.NewWriter(os.Stdout).WriteAll(rows)
}
