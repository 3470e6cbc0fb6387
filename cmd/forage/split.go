package main

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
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
	groups, err := inseparable(files)
	if err != nil {
		return err
	}
	total := 0
	for _, g := range groups {
		total += g.questions
	}
	wanted := (total + 4) / 5
	if c.IsSet("test") {
		wanted = c.Int("test")
	}
	switch {
	case wanted >= total:
		return usagef(c, "there are %d distinct questions, so holding out %d leaves none to train on: lower --test", total, wanted)
	case len(groups) == 1:
		return errors.New("all the questions have one document_group, as those of a single document do, so none can be held out")
	}
	train, test := holdOut(groups, wanted, c.Uint64("seed"))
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

// A questionGroup is rows that must not be both trained on and held out.
type questionGroup struct {
	rows      []json.RawMessage
	questions int // that are distinct
}

// inseparable groups the rows that were made from the same documents and, of the others, those that ask the same.
func inseparable(files []*dataset.File) (groups []questionGroup, err error) {
	ofQuestion, ofDocuments := map[string]int{}, map[string]int{}
	tasks := rollout.Tasks(files...)
	grouping := progress.Start("Grouping", len(tasks), "questions")
	defer grouping.End()
	for _, task := range tasks {
		row, err := wholeRow(task.Question)
		if err != nil {
			return nil, err
		}
		text, documents := reward.Normalize(task.Text), documentGroupOf(task.Question)
		place, wasAsked := ofQuestion[text]
		isKnown := wasAsked
		if !wasAsked && documents != "" {
			place, isKnown = ofDocuments[documents]
		}
		if !isKnown {
			place = len(groups)
			groups = append(groups, questionGroup{})
			ofDocuments[documents] = place
		}
		if !wasAsked {
			ofQuestion[text] = place
			groups[place].questions++
		}
		groups[place].rows = append(groups[place].rows, row)
		grouping.Done()
	}
	return groups, nil
}

// documentGroupOf is empty for a row that has none, which a table writes as null or as empty text.
func documentGroupOf(q dataset.Question) string {
	return strings.TrimSuffix(strings.Trim(string(q.Extra["document_group"]), `"`), "null")
}

// holdOut shuffles the groups, and holds out each that brings the count nearer to what is wanted. If none does, it takes the smallest.
func holdOut(groups []questionGroup, wanted int, seed uint64) (train, test []json.RawMessage) {
	smallest := slices.MinFunc(groups, func(a, b questionGroup) int { return a.questions - b.questions })
	wanted = max(wanted, smallest.questions)
	held := 0
	for i, place := range rand.New(rand.NewPCG(seed, 0)).Perm(len(groups)) {
		g := groups[place]
		isLastToTrainOn := train == nil && i == len(groups)-1
		if g.questions < 2*(wanted-held) && !isLastToTrainOn {
			test = append(test, g.rows...)
			held += g.questions
		} else {
			train = append(train, g.rows...)
		}
	}
	return train, test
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
