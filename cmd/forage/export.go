package main

import (
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/model"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "write a run's model as a Hugging Face checkpoint, with any adapter merged", ArgsUsage: "RUN",
		UsageText: "forage export runs/a --out hf/",
		Flags: []cli.Flag{
			outFlag("the new checkpoint's folder, `DIR`"),
			&cli.StringFlag{Name: "precision", Value: "float32", Usage: "`float32`, or bfloat16 or float16, which round small updates away"},
			jsonFlag(),
		},
		Action: export,
	}
}

func export(c *cli.Context) error {
	if err := expect(c, 1, 1, "out"); err != nil {
		return err
	}
	precision := c.String("precision")
	if !slices.Contains([]string{"float32", "bfloat16", "float16"}, precision) {
		return usagef(c, "unknown precision %q", precision)
	}
	s := &session{ctx: c.Context, kind: plugin.CPU} // the GPU may be busy training
	defer s.unwind(0)
	checkpoint, err := s.find(c.Args().First())
	if err != nil {
		return err
	}
	err = whole.Dir(c.String("out"), func(staging string) error {
		if err := s.openDevice(false); err != nil {
			return err
		}
		return model.Export(s.ctx, s.device, checkpoint, staging, precision)
	})
	if err != nil {
		return err
	}
	return report(c, map[string]string{"checkpoint": checkpoint.Name(), "out": c.String("out")}, "Exported %s to %s", checkpoint.Name(), c.String("out"))
}
