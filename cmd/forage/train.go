package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

func trainCommand() *cli.Command {
	return &cli.Command{
		Name: "train", Usage: "Train a model to search, by reinforcement learning.",
		UsageText: "forage train --model Qwen/Qwen2.5-3B-Instruct --data musique_train.jsonl --out runs/a\n" +
			"forage train --resume runs/a\n" +
			"forage train --fork runs/a@best --set loss.kl=0.01 --out runs/b",
		Flags: withSettings(
			modelFlag(), baseFlag(), dataFlag("questions"), skipFlag(), indexFlag(), devicesFlag(), runFlag(), recipeFlag(),
			countFlag("steps", "Train for `N` steps in all.", "the recipe's"), seedFlag(),
			textFlag("resume", "Go on with `RUN` from its last checkpoint."),
			textFlag("fork", "Start the new run from a checkpoint of `RUN`, RUN@best or RUN@STEP, with its optimiser and its settings."),
			listFlag("eval-data", "Score the held-out questions in `FILE` during training. Repeat it for more files."),
			switchFlag("dry-run", "Show the changed settings, the prompt, the plan and the data's problems, and download no weights."),
		),
		Action: onDevices(func(c *cli.Context, m *local.Machine) error {
			user, err := overrides(c)
			if err != nil {
				return err
			}
			if c.IsSet("resume") || c.IsSet("fork") {
				return resumeOrFork(c, m, user)
			}
			return start(c, m, user)
		}),
	}
}

func seedFlag() cli.Flag {
	return &cli.Uint64Flag{Name: "seed", Value: 1, Usage: "Draw the order of the data, the samples and any new weights from the seed `N`."}
}

func start(c *cli.Context, m *local.Machine, user []recipe.Override) error {
	required := []string{"out"}
	if c.Bool("dry-run") {
		required = nil
	}
	if err := expect(c, 0, 0, required...); err != nil {
		return err
	}
	settings, err := m.Settings(user...)
	if err != nil {
		return err
	}
	if c.Bool("dry-run") {
		return dryRun(c, m, settings)
	}
	dir := c.String("out")
	metrics, err := newTrainer(m, dir).Start(c.Context, dir, settings)
	if err != nil {
		return err
	}
	return report(c, metrics, "Saved %s", dir)
}

func resumeOrFork(c *cli.Context, m *local.Machine, user []recipe.Override) (err error) {
	if err := expect(c, 0, 0); err != nil {
		return err
	}
	if c.IsSet("base") { // the base of a run's adapter is the model that it started from
		user = append(user, recipe.Set("base", ""), recipe.Set("model", c.String("base")))
	}
	var metrics train.Metrics
	dir := cmp.Or(c.String("out"), c.String("resume"))
	switch {
	case dir == "":
		return usagef(c, "give --resume RUN, or --fork RUN and --out")
	case c.Bool("dry-run"):
		return usagef(c, "--dry-run is for a new run, and cannot go with --resume or --fork")
	case c.IsSet("resume") && (c.IsSet("out") || c.IsSet("fork")):
		return usagef(c, "a resumed run keeps its folder: give --resume alone, or --fork and --out")
	case c.IsSet("resume"):
		metrics, err = newTrainer(m, dir).Resume(c.Context, dir, user...)
	default:
		metrics, err = newTrainer(m, dir).Fork(c.Context, c.String("fork"), dir, user...)
	}
	if err != nil {
		return err
	}
	return report(c, metrics, "Saved %s", dir)
}
