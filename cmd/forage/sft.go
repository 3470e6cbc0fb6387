package main

import (
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

func sftCommand() *cli.Command {
	return &cli.Command{
		Name: "sft", Usage: "Fine-tune a model on demonstrations, as a warm start.",
		UsageText: "forage sft --model Qwen/Qwen2.5-0.5B --data demos.jsonl --out runs/warm",
		Flags: withSettings(
			modelFlag(), baseFlag(), devicesFlag(), warmStartFlag(), dataFlag("demonstrations"), runFlag(),
			countFlag("steps", "Train for `N` steps.", "100 on a GPU, 20 on a CPU"), seedFlag(),
		),
		Action: onDevices(sft),
	}
}

func sft(c *cli.Context, m *local.Machine) error {
	user, err := overrides(c)
	if err != nil {
		return err
	}
	if c.IsSet("recipe") {
		method, err := m.Settings(user...)
		if err != nil {
			return err
		}
		user = append(recipe.Within(method.Overrides(), "episode"), user...)
	}
	return start(c, m, append(user, recipe.Set("recipe", recipe.Supervised)))
}
