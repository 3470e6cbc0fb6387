package main

import (
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train/run/local"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "Write a run's model as a Hugging Face checkpoint or a PEFT adapter, with a model card.", ArgsUsage: "RUN",
		UsageText: "forage export runs/a --out hf/\nforage export runs/a@best --adapter --out adapter/",
		Flags: []cli.Flag{
			textFlag("out", "Write the checkpoint into the new folder `DIR`."),
			&cli.StringFlag{
				Name: "precision", Value: "float32",
				Usage: "Store the weights as this `TYPE`: float32, or bfloat16 or float16, which round small updates away.",
			},
			baseFlag(),
			switchFlag("adapter", "Write a LoRA run's adapter alone, instead of merging it into the weights."),
			jsonFlag(),
		},
		Action: onCPU(export),
	}
}

func export(c *cli.Context, m *local.Machine) error {
	if err := expect(c, 1, 1, "out"); err != nil {
		return err
	}
	e := local.Export{
		Model: c.Args().First(), Base: c.String("base"), Out: c.String("out"), Precision: c.String("precision"), Adapter: c.Bool("adapter"),
	}
	checkpoint, err := m.Export(c.Context, e)
	if err != nil {
		return err
	}
	return report(c, map[string]string{"checkpoint": checkpoint, "out": e.Out}, "Exported %s to %s", checkpoint, e.Out)
}
