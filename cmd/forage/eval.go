package main

import (
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/local"
)

func evalCommand() *cli.Command {
	return &cli.Command{
		Name: "eval", Usage: "Score a model's answers, or a run's saved episodes.",
		UsageText: "forage eval --model runs/a --data hotpot_dev.json --index wiki.idx --mode agent,rag,closed --out a.jsonl\n" +
			"forage eval --rollouts runs/a --set 'reward.command=python3 reward.py'",
		Flags: withSettings(
			modelFlag(), baseFlag(), dataFlag("questions"), skipFlag(), indexFlag(),
			&cli.StringFlag{
				Name: "mode", Value: "agent",
				Usage: "Answer in these `MODES`, joined by commas: agent (the model searches), " +
					"rag, rag-cot or rag-decompose (it is given passages), or closed (it has none).",
			},
			textFlag("control", "Replace every search's results, as a `CONTROL`: empty gives nothing, and random gives any passages."),
			textFlag("out", "Keep each question's result in `FILE`, for forage compare. The same command then resumes."),
			countFlag("samples", "Play each question `K` times, for pass@k, at temperature 1 unless eval.temperature is set.", "1"),
			switchFlag("judge", "Also have the model that chat.model names grade the answers."),
			countFlag("limit", "Score only the first `N` questions of each file.", "all"),
			textFlag("rollouts", "Score the episodes that `RUN` has saved, with no model."),
			devicesFlag(),
		),
		Action: func(c *cli.Context) error {
			if c.IsSet("rollouts") {
				return onCPU(rescore)(c)
			}
			return onDevices(evaluate)(c)
		},
	}
}

func evaluate(c *cli.Context, m *local.Machine) error {
	if err := expect(c, 0, 0, "model", "data"); err != nil {
		return err
	}
	modes, err := readModes(c)
	if err != nil {
		return err
	}
	settings, err := inferenceSettings(c, m)
	if err != nil {
		return err
	}
	// A run's config may hold these, and is still good to evaluate with. Whoever types one expects it to have an effect.
	isTyped := func(prefix string) bool {
		return slices.ContainsFunc(c.StringSlice("set"), func(set string) bool { return strings.HasPrefix(set, prefix) })
	}
	if isTyped("simulator.") || isTyped("recipe=") && settings.Needs().Simulator {
		return usage.Mark(eval.ErrSimulated)
	}
	if isTyped("eval.limit=") {
		return usagef(c, "eval.limit is for the scores during training: give --limit")
	}
	evaluation := local.Evaluation{
		Settings: settings, Modes: modes, Control: c.String("control"), Limit: c.Int("limit"), Judge: c.Bool("judge"), Out: c.String("out"),
	}
	return m.Evaluate(c.Context, evaluation, func(e local.Evaluated) error { return reportScores(c, e) })
}

func readModes(c *cli.Context) (modes []eval.Mode, err error) {
	for name := range strings.SplitSeq(c.String("mode"), ",") {
		mode := eval.Mode(strings.TrimSpace(name))
		if _, err := (eval.Settings{}).Env(rollout.Env{}, mode); err != nil {
			return nil, usagef(c, "%v", err)
		}
		if !slices.Contains(modes, mode) {
			modes = append(modes, mode)
		}
	}
	return modes, nil
}

// rescore is eval --rollouts.
func rescore(c *cli.Context, m *local.Machine) error {
	isOther := func(flag string) bool {
		return !slices.Contains([]string{"rollouts", "data", "skip-bad-rows", "config", "set", "json", "device"}, flag)
	}
	if c.Args().Present() || slices.ContainsFunc(c.LocalFlagNames(), isOther) {
		return usagef(c, "--rollouts plays nothing, and takes only --data, --config, --set, --json and --skip-bad-rows")
	}
	user, err := overrides(c)
	if err != nil {
		return err
	}
	steps, err := m.Rescore(c.Context, c.String("rollouts"), user...)
	if err != nil {
		return err
	}
	return reportRescored(c, c.String("rollouts"), steps)
}
