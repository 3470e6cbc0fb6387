package main

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
)

func trainCommand() *cli.Command {
	return &cli.Command{
		Name: "train", Usage: "train a model to search, by reinforcement learning",
		UsageText: "forage train --model Qwen/Qwen2.5-3B-Instruct --data musique_train.jsonl --out runs/a\nforage train --resume runs/a\nforage train --fork runs/a@best --set loss.kl=0.01 --out runs/b",
		Flags: withSettings(
			modelFlag(), dataFlag("questions"), indexFlag(), devicesFlag(), outFlag("the new run's folder, `RUN`"),
			recipeFlag(),
			countFlag("steps", "train for `N` steps in all", "the recipe's"),
			&cli.StringFlag{Name: "resume", Usage: "go on with `RUN` from its last checkpoint"},
			&cli.StringFlag{Name: "fork", Usage: "start the new run at a checkpoint of `RUN`, RUN@best or RUN@STEP, with its optimiser and its settings"},
			&cli.StringSliceFlag{Name: "eval-data", Usage: "a `FILE` of held-out questions to score during training; repeat it for more", KeepSpace: true},
			&cli.BoolFlag{
				Name: "dry-run", DisableDefaultText: true,
				Usage: "show the prompt, the stops, the plan for memory and time, and the data's problems, without downloading weights",
			},
		),
		Action: withSession(func(c *cli.Context, s *session) error {
			user, err := overrides(c)
			if err != nil {
				return err
			}
			if c.IsSet("resume") || c.IsSet("fork") {
				return resume(c, s, user)
			}
			return start(c, s, user)
		}),
	}
}

func start(c *cli.Context, s *session, user []recipe.Override) error {
	required := []string{"out"}
	if c.Bool("dry-run") {
		required = nil
	}
	if err := expect(c, 0, 0, required...); err != nil {
		return err
	}
	settings, err := s.settings(user...)
	switch {
	case err != nil:
		return err
	case settings.Model == "":
		return usagef(c, "--model is required")
	case settings.Recipe == recipe.SearchMaster && (settings.Index == "" || len(settings.Data) > 0):
		return usagef(c, "searchmaster writes its own questions: give --index, and no --data")
	case settings.Recipe == recipe.ZeroSearch && settings.Index != "":
		return usagef(c, "zerosearch searches a simulator, and would not use --index: keep that for eval")
	case settings.Recipe != recipe.SearchMaster && len(settings.Data) == 0:
		return usagef(c, "--data is required")
	case c.Bool("dry-run"):
		return dryRun(c, s, settings)
	}
	metrics, err := s.startRun(settings, c.String("out"), 1)
	if err != nil {
		return err
	}
	return report(c, metrics, "Saved %s", c.String("out"))
}

func resume(c *cli.Context, s *session, user []recipe.Override) (err error) {
	var metrics train.Metrics
	dir := cmp.Or(c.String("out"), c.String("resume"))
	switch {
	case c.Args().Present() || dir == "":
		return cmp.Or(expect(c, 0, 0), usagef(c, "give --resume RUN, or --fork RUN and --out"))
	case c.Bool("dry-run") || c.IsSet("resume") && (c.IsSet("out") || c.IsSet("fork")):
		return usagef(c, "a resumed run keeps its folder, and --dry-run is for a new one")
	case c.IsSet("resume"):
		metrics, err = s.resumeRun(dir, user...)
	default:
		metrics, err = s.forkRun(c.String("fork"), dir, user...)
	}
	if err != nil {
		return err
	}
	return report(c, metrics, "Saved %s", dir)
}
