package main

import (
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train/run/local"
)

func scoreCommand() *cli.Command {
	return &cli.Command{
		Name: "score", Usage: `Print the log-probability of each token, for a file of {"text": ...} lines.`, ArgsUsage: "FILE",
		UsageText: "forage score --model Qwen/Qwen3-0.6B texts.jsonl --json",
		Flags:     withSettings(modelFlag(), baseFlag()),
		Action:    onDevices(scoreTexts),
	}
}

func scoreTexts(c *cli.Context, m *local.Machine) error {
	if err := expect(c, 1, 1, "model"); err != nil {
		return err
	}
	settings, err := inferenceSettings(c, m)
	if err != nil {
		return err
	}
	return m.Score(c.Context, settings, c.Args().First(), func(tokens []int32, logProbs []float32) error {
		var sum float32
		for _, logProb := range logProbs {
			sum += logProb
		}
		value := map[string]any{"tokens": append([]int32{}, tokens...), "logprobs": logProbs}
		return report(c, value, "%d tokens, log-probability %.4f", len(tokens), sum)
	})
}
