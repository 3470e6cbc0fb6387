package main

import (
	"fmt"
	"maps"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/synth"
)

func synthCommand() *cli.Command {
	return &cli.Command{
		Name: "synth", Usage: "make training data", Action: chooseCommand,
		Subcommands: []*cli.Command{{
			Name: "demos", Usage: "write episodes for sft, from gold evidence and real searches",
			UsageText: "forage synth demos --data musique_train.jsonl --out demos.jsonl",
			Flags:     withSettings(dataFlag("questions"), indexFlag(), outFlag("the `FILE` to write")),
			Action:    withSession(synthDemos),
		}},
	}
}

// A yield is what a pipeline made of its input.
type yield struct {
	Kept      int                  `json:"kept"`
	Dropped   map[synth.Reason]int `json:"dropped"`
	Corpus    string               `json:"corpus"`
	Documents int                  `json:"documents"`
}

func synthDemos(c *cli.Context, s *session) error {
	if err := expect(c, 0, 0, "data", "out"); err != nil {
		return err
	}
	settings, err := s.settingsToUse(c)
	if err != nil {
		return err
	}
	if err := whole.CheckUnused(c.String("out")); err != nil {
		return err
	}
	files, err := readQuestions(settings.Data)
	if err != nil {
		return err
	}
	searched, err := s.openCorpus(settings.Index, files)
	if err != nil {
		return err
	}

	var kept []rollout.Demonstration
	tasks, dropped := rollout.Tasks(files...), map[synth.Reason]int{}
	bar := newBar("Searching", len(tasks))
	for _, task := range tasks {
		demonstration, reason, err := synth.Demonstrate(s.ctx, task.Question, searched, settings.Episode)
		switch _ = bar.Add(1); {
		case err != nil:
			return err
		case reason != "":
			dropped[reason]++
		default:
			kept = append(kept, demonstration)
		}
	}
	reasons := ""
	for _, reason := range slices.Sorted(maps.Keys(dropped)) {
		reasons += fmt.Sprintf("\n  %d dropped: %s", dropped[reason], reason)
	}
	if len(kept) == 0 {
		return fmt.Errorf("no question gave a demonstration, searching %s:%s", searched, reasons)
	}
	if err := records.Write(c.String("out"), kept); err != nil {
		return err
	}
	return report(c, yield{len(kept), dropped, searched.name, searched.Len()},
		"Wrote %d demonstrations to %s, searching %s%s", len(kept), c.String("out"), searched, reasons)
}
