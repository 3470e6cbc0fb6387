package main

import (
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train/recipe"
)

func sftCommand() *cli.Command {
	return &cli.Command{
		Name: "sft", Usage: "tune a model on demonstrations, as a warm start",
		UsageText: "forage sft --model Qwen/Qwen2.5-0.5B --data demos.jsonl --out runs/warm",
		Flags: withSettings(
			modelFlag(), devicesFlag(), warmStartFlag(), dataFlag("demonstrations"), outFlag("the new run's folder, `RUN`"), countFlag("steps", "train for `N` steps", "100 on a GPU, 20 on a CPU"),
		),
		Action: withSession(func(c *cli.Context, s *session) error {
			user, err := overrides(c)
			if err != nil {
				return err
			}
			if c.IsSet("recipe") {
				method, err := s.settings(user...)
				if err != nil {
					return err
				}
				user = append(recipe.Within(method.Overrides(), "episode"), user...)
			}
			return start(c, s, append(user, recipe.Set("recipe", recipe.Supervised)))
		}),
	}
}
