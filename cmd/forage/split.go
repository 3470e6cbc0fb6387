package main

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/run/local"
)

func splitCommand() *cli.Command {
	return &cli.Command{
		Name: "split", Usage: "Hold some questions out, by shuffling files into train.jsonl and test.jsonl.", ArgsUsage: "FILE",
		UsageText: "forage split questions.csv --test 300 --out data",
		Flags: withSearchSettings(
			textFlag("out", "Write the two files into the new folder `DIR`."),
			countFlag("test", "Hold out `N` questions.", "a fifth"),
			&cli.Uint64Flag{Name: "seed", Value: 1, Usage: "Shuffle with the seed `N`."},
			skipFlag(),
		),
		Action: onCPU(splitQuestions),
	}
}

func splitQuestions(c *cli.Context, m *local.Machine) error {
	if err := expect(c, 1, math.MaxInt, "out"); err != nil {
		return err
	}
	settings, err := inferenceSettings(c, m)
	if err != nil {
		return err
	}
	files, err := m.QuestionsBy(c.Context, settings, c.Args().Slice()...)
	if err != nil {
		return err
	}
	groups, err := sameQuestions(files)
	if err != nil {
		return err
	}
	wanted := (len(groups) + 4) / 5
	if c.IsSet("test") {
		wanted = c.Int("test")
	}
	if wanted >= len(groups) {
		return usagef(c, "there are %d distinct questions, so holding out %d leaves none to train on: lower --test", len(groups), wanted)
	}
	var train, test []json.RawMessage
	for i, place := range rand.New(rand.NewPCG(c.Uint64("seed"), 0)).Perm(len(groups)) {
		if i < wanted {
			test = append(test, groups[place]...)
		} else {
			train = append(train, groups[place]...)
		}
	}
	err = whole.Dir(c.String("out"), func(dir string) error {
		if err := records.Write(filepath.Join(dir, "train.jsonl"), train); err != nil {
			return err
		}
		return records.Write(filepath.Join(dir, "test.jsonl"), test)
	})
	if err != nil {
		return err
	}
	return report(c, map[string]int{"train": len(train), "test": len(test)}, "Wrote %d questions to %s and %d to %s",
		len(train), filepath.Join(c.String("out"), "train.jsonl"), len(test), filepath.Join(c.String("out"), "test.jsonl"))
}

// sameQuestions groups the rows that ask the same, so that none is both trained on and held out.
func sameQuestions(files []*dataset.File) (groups [][]json.RawMessage, err error) {
	total := 0
	for _, file := range files {
		total += len(file.Questions)
	}
	grouping := progress.Start("Grouping", total, "questions")
	defer grouping.End()
	places := map[string]int{}
	for _, file := range files {
		for _, q := range file.Questions {
			text := reward.Normalize(q.Text)
			if _, seen := places[text]; !seen {
				places[text] = len(groups)
				groups = append(groups, nil)
			}
			row, err := wholeRow(q)
			if err != nil {
				return nil, err
			}
			groups[places[text]] = append(groups[places[text]], row)
			grouping.Done()
		}
	}
	return groups, nil
}

// wholeRow adds to a question's row what only its file said of it.
func wholeRow(q dataset.Question) (json.RawMessage, error) {
	fields := map[string]any{}
	for name, value := range q.Extra {
		fields[name] = value
	}
	if q.Source != "" {
		fields["data_source"] = q.Source
	}
	if q.Prompt != nil {
		fields["prompt"] = q.Prompt
	}
	if q.Unanswerable {
		fields["answerable"] = false
	}
	row, err := json.Marshal(q.Row())
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(row, &fields); err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}
