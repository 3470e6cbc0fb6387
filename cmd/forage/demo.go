package main

import (
	"fmt"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train/run"
	"github.com/forage/forage/train/run/demo"
	"github.com/forage/forage/train/run/local"
)

func demoCommand() *cli.Command {
	devices := countFlag("devices", devicesUsage, "")
	devices.Value = 1 // more would only slow so tiny a model down
	return &cli.Command{
		Name: "demo", Usage: "Watch a tiny model learn to search a made-up world, offline.",
		UsageText: "forage demo",
		Flags: withSettings(
			recipeFlag(),
			&cli.StringFlag{Name: "architecture", Value: "qwen3", Usage: "Make a tiny model of this `KIND`: qwen3 or qwen3.5."},
			&cli.Uint64Flag{Name: "seed", Value: 1, Usage: "Draw the world, the weights and the samples from the seed `N`."},
			textFlag("out", "Put all that the demo makes in the new folder `DIR`. (default: forage-demo, or the next free name)"),
			devices,
		),
		Action: onDevices(runDemo),
	}
}

const demoNext = `Try next:
  forage ask --model %[1]s --index %[2]s %[3]q
  forage eval --model %[1]s --index %[2]s --data %[4]s
  forage view %[1]s
  forage train --resume %[1]s --steps %[5]d
`

const demoScores = `Exact match of sampled answers to %d held-out questions, searching %s:
  %.2f before reinforcement learning
  %.2f after it
  %.2f after it, with searches that find nothing`

func runDemo(c *cli.Context, m *local.Machine) error {
	if err := expect(c, 0, 0); err != nil {
		return err
	}
	user, err := overrides(c)
	if err != nil {
		return err
	}
	dir := demoFolder(c)
	observers := func(dir string, every int) []run.Observer { return observersOf(dir, run.PrintBriefly(stderr, every)) }
	d := demo.Demo{Machine: m, Dir: dir, Architecture: c.String("architecture"), Log: stderr, Observers: observers}
	r, err := d.Run(c.Context, user...)
	if err != nil {
		return err
	}
	note("\n%s  (%s)\n\nBefore:\n%s\nAfter:\n%s", r.Example.Text, r.Example.Answers[0], r.ExampleBefore, r.ExampleAfter)
	note(demoNext, filepath.Join(dir, "run"), filepath.Join(dir, "index"), r.Example.Text, filepath.Join(dir, "test.jsonl"), r.Steps+50)
	value := map[string]any{
		"em_before": r.Before.EM, "em_after": r.After.EM, "em_without_search": r.WithoutSearch.EM, "n": r.After.N,
		"format_rate_before": r.Before.FormatRate, "corpus": r.Corpus.Name, "documents": r.Corpus.Documents,
	}
	return report(c, value, demoScores, r.After.N, r.Corpus, r.Before.EM, r.After.EM, r.WithoutSearch.EM)
}

func demoFolder(c *cli.Context) string {
	if c.IsSet("out") {
		return c.String("out")
	}
	dir := "forage-demo"
	for n := 2; whole.CheckUnused(dir) != nil; n++ {
		dir = fmt.Sprint("forage-demo-", n)
	}
	return dir
}
