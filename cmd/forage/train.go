package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train/recipe"
)

func trainCommand() *cli.Command {
	return &cli.Command{
		Name: "train", Usage: "train a model to search, by reinforcement learning",
		UsageText: "forage train --model Qwen/Qwen2.5-3B-Instruct --data musique_train.jsonl --out runs/a\nforage train --resume runs/a",
		Flags: withSettings(
			modelFlag(), dataFlag("questions"), indexFlag(), outFlag("the new run's folder, `RUN`"),
			&cli.StringFlag{Name: "recipe", Value: "search-r1", Usage: "the `METHOD`"},
			countFlag("steps", "train for `N` steps in all", "the recipe's"),
			&cli.StringFlag{Name: "resume", Usage: "go on with `RUN` from its last checkpoint"},
		),
		Action: withSession(func(c *cli.Context, s *session) error {
			user, err := overrides(c)
			if err != nil {
				return err
			}
			if c.IsSet("resume") {
				return resume(c, s, user)
			}
			return start(c, s, user)
		}),
	}
}

func start(c *cli.Context, s *session, user []recipe.Override) error {
	if err := expect(c, 0, 0, "out"); err != nil {
		return err
	}
	settings, err := s.settings(user...)
	switch {
	case err != nil:
		return err
	case settings.Model == "":
		return usagef(c, "--model is required")
	case len(settings.Data) == 0:
		return usagef(c, "--data is required")
	}
	metrics, err := s.startRun(settings, c.String("out"), 1)
	if err != nil {
		return err
	}
	return report(c, metrics, "Saved %s", c.String("out"))
}

func resume(c *cli.Context, s *session, user []recipe.Override) error {
	if err := expect(c, 0, 0, "resume"); err != nil {
		return err
	}
	isOther := func(flag string) bool {
		return !slices.Contains([]string{"resume", "steps", "set", "device", "json"}, flag)
	}
	if slices.ContainsFunc(c.LocalFlagNames(), isOther) || len(recipe.Within(user, "steps", "engine", "save")) < len(user) {
		return usagef(c, "a resumed run keeps its settings: only --steps, --device and the engine and save settings can change")
	}
	metrics, err := s.resumeRun(c.String("resume"), user...)
	if err != nil {
		return err
	}
	return report(c, metrics, "Saved %s", c.String("resume"))
}
