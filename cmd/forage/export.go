package main

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/device/plugin"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/internal/card"
)

func exportCommand() *cli.Command {
	return &cli.Command{
		Name: "export", Usage: "write a run's model as a Hugging Face checkpoint or a PEFT adapter, with a model card", ArgsUsage: "RUN",
		UsageText: "forage export runs/a --out hf/\nforage export runs/a@best --adapter --out adapter/",
		Flags: []cli.Flag{
			outFlag("the new checkpoint's folder, `DIR`"),
			&cli.StringFlag{Name: "precision", Value: "float32", Usage: "`float32`, or bfloat16 or float16, which round small updates away"},
			&cli.BoolFlag{Name: "adapter", Usage: "write a LoRA run's adapter alone, instead of merging it", DisableDefaultText: true},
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
	if c.Bool("adapter") && precision != "float32" {
		return usagef(c, "an adapter is small, and is always written in float32")
	}
	s := &session{ctx: c.Context, kind: plugin.CPU} // the GPU may be busy training
	defer s.unwind(0)
	checkpoint, err := s.find(c.Args().First())
	if err != nil {
		return err
	}
	err = whole.Dir(c.String("out"), func(staging string) error {
		if err := writeCard(checkpoint.Name(), staging, c.Bool("adapter")); err != nil {
			return err
		}
		if c.Bool("adapter") {
			return model.ExportAdapter(checkpoint, staging)
		}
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

// writeCard writes nothing for a model that is no run's checkpoint, since its protocol is not known.
func writeCard(checkpoint, dir string, isAdapter bool) error {
	run, step, isRuns := rundir.Of(checkpoint)
	if !isRuns {
		return nil
	}
	stored, err := recipe.ReadConfig(run.ConfigPath())
	if err != nil {
		return err
	}
	s, err := recipe.Load(false, stored...)
	if err != nil {
		return err
	}
	base, _, _ := strings.Cut(s.Model, "@")
	if filepath.IsAbs(base) {
		base = filepath.Base(base) // the rest is of this machine alone
	}
	tools := slices.Concat(strings.Split(s.Episode.Tools, ",")[1:], slices.Sorted(maps.Keys(s.Tools)))
	env := rollout.Env{Protocol: s.Episode, OwnTools: map[rollout.Tool]rollout.OwnTool{}}
	for name, tool := range s.Tools {
		env.OwnTools[rollout.Tool(name)] = rollout.OwnTool{Description: tool.Description}
	}
	s.Episode.Prompt = env.DescribeOwnTools() + s.Episode.Prompt
	return card.Card{
		Stops: env.Stops(),
		Base:  base, IsBaseOnHub: !filepath.IsAbs(s.Model), Recipe: s.Recipe, Steps: step, IsAdapter: isAdapter, Protocol: s.Episode, OtherTools: strings.Join(tools, ", "),
	}.Write(dir)
}
