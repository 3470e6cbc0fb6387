package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/model"
	"github.com/forage/forage/train/run/local"
)

const gpuUsage = "Plan for a `CARD`, which need not be present: " +
	"h100, h200, a100, a100-40gb, l40s, a10g, l4, rtx3090, rtx4090, rtx5090, or a size such as 24GB."

func planCommand() *cli.Command {
	return &cli.Command{
		Name: "plan", Usage: "Show how a run would use a GPU's memory and how long it would take, from the model's config alone.",
		UsageText: "forage plan --model Qwen/Qwen2.5-3B-Instruct --gpu h100\n" +
			"forage plan --model Qwen/Qwen2.5-7B --gpu h100 --devices 8\n" +
			"forage plan --run runs/a --gpu rtx4090 --set lora.rank=16",
		Flags: withSettings(
			modelFlag(), baseFlag(),
			countFlag("devices", devicesUsage, "one such card, or every visible GPU"),
			&cli.StringFlag{Name: "gpu", Usage: gpuUsage, DefaultText: "this machine's device"},
			textFlag("run", "Start from the settings of `RUN`, and take the lengths of its last episodes."),
			recipeFlag(),
		),
		Action: func(c *cli.Context) error {
			if err := expect(c, 0, 0); err != nil {
				return err
			}
			if !c.IsSet("gpu") {
				return onDevices(showPlan)(c)
			}
			if c.IsSet("device") {
				return usagef(c, "give --gpu or --device, not both")
			}
			return onMachine(c, local.Options{Card: c.String("gpu"), Devices: c.Int("devices")}, showPlan)
		},
	}
}

func showPlan(c *cli.Context, m *local.Machine) error {
	user, err := overrides(c)
	if err != nil {
		return err
	}
	plan, estimate, err := m.Plan(c.Context, c.String("run"), user...)
	if refusal, isRefused := errors.AsType[*model.NoRoomError](err); isRefused {
		value := planFields(plan, false)
		value["advice"] = append([]string{}, refusal.Advice...)
		return errors.Join(report(c, value, "%s", describeMemory(plan)), err)
	}
	if err != nil {
		return err
	}
	value, text := describeEstimated(plan, estimate)
	return report(c, value, "%s", text)
}
