package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/run/local"
	"github.com/forage/forage/train/synth"
)

func synthCommand() *cli.Command {
	const writer = "--set chat.model=Qwen/Qwen2.5-7B-Instruct"
	return &cli.Command{
		Name: "synth", Usage: "Make training data.", Action: chooseCommand,
		UsageText: "forage synth demos --data musique_train.jsonl --out demos.jsonl",
		Subcommands: []*cli.Command{{
			Name: "demos", Usage: "Write episodes for forage sft, from real searches that reach the evidence or the answer.",
			UsageText: "forage synth demos --data musique_train.jsonl --out demos.jsonl",
			Flags:     synthFlags(indexFlag(), warmStartFlag()),
			Action:    synthesize("demonstrations"),
		}, {
			Name: "queries", Usage: "Write StepSearch's reference queries for each hop of each question.",
			UsageText: "forage synth queries --model Qwen/Qwen2.5-7B-Instruct --data musique_train.jsonl " +
				"--index a.idx --index b.idx --out keys.jsonl",
			Flags: synthFlags(
				textFlag("model", "Have the model `NAME` write the queries, unless chat.model names another."),
				listFlag("index", indexUsage+" Repeat it to try each query on more.")),
			Action: synthesize("questions with keys"),
		}, {
			Name:  "questions",
			Usage: "Write questions from the passages of an index or, with --data, from the evidence of those that a model finds hard.",
			UsageText: "forage synth questions --index notes.idx --out questions.jsonl\n" +
				"forage synth questions --model runs/a " + writer + " --data musique_train.jsonl --out new.jsonl",
			Flags:  synthFlags(modelFlag(), baseFlag(), indexFlag()),
			Action: synthesize("new questions"),
		}, {
			Name: "simulator", Usage: "Write a model's real searches, judged useful or noisy, to fine-tune ZeroSearch's simulator on.",
			UsageText: "forage synth simulator --model runs/warm " + writer + " --data train.jsonl --index wiki.idx --out searches.jsonl",
			Flags:     synthFlags(modelFlag(), baseFlag(), indexFlag()),
			Action:    synthesize("searches"),
		}},
	}
}

func synthFlags(own ...cli.Flag) []cli.Flag {
	return withSettings(append(own,
		dataFlag("questions"), skipFlag(),
		textFlag("out", "Write the new data to `FILE`."),
		countFlag("limit", "Take only the first `N` questions.", "all"),
		devicesFlag(),
	)...)
}

// synthesize makes the action of a subcommand, which writes rows of this name.
func synthesize(rows string) cli.ActionFunc {
	return onDevices(func(c *cli.Context, m *local.Machine) error {
		mayBeBare := c.Command.Name == "questions" && !c.IsSet("data")
		required := []string{"data", "out"}
		if mayBeBare {
			required = required[1:]
		}
		if err := expect(c, 0, 0, required...); err != nil {
			return err
		}
		settings, err := inferenceSettings(c, m)
		if err != nil {
			return err
		}
		if mayBeBare && settings.Index == "" {
			return usagef(c, "--data is required, or --index to make questions from its passages")
		}
		if mayBeBare {
			settings.Data = nil // which a run's config would name
		}
		var indexes []string
		if list, isList := c.Value("index").(cli.StringSlice); isList {
			indexes = list.Value()
		}
		s := local.Synthesis{Kind: c.Command.Name, Settings: settings, Indexes: indexes, Limit: c.Int("limit"), Out: c.String("out")}
		made, err := m.Synthesize(c.Context, s)
		if err != nil {
			return err
		}
		if made.Kept == 0 {
			return fmt.Errorf("no %s were kept, %s", rows, describeYield(made))
		}
		return report(c, yieldOf(made), "Wrote %d %s to %s, %s", made.Kept, rows, s.Out, describeYield(made))
	})
}

type yield struct {
	Kept      int                  `json:"kept"`
	Dropped   map[synth.Reason]int `json:"dropped"`
	Stages    []synth.Stage        `json:"stages,omitempty"`
	Chat      *chat.Usage          `json:"chat,omitempty"`
	Corpus    string               `json:"corpus"`
	Documents int                  `json:"documents"`
}

func yieldOf(made local.Synthesized) yield {
	var names []string
	var documents int
	for _, corpus := range made.Corpora {
		names = append(names, corpus.Name)
		documents += corpus.Documents
	}
	return yield{made.Kept, made.Dropped, made.Stages, made.Chat, strings.Join(names, " and "), documents}
}

func describeYield(made local.Synthesized) string {
	var corpora []string
	for _, corpus := range made.Corpora {
		corpora = append(corpora, corpus.String())
	}
	text := "searching " + strings.Join(corpora, " and ")
	for _, stage := range made.Stages {
		text += fmt.Sprintf("\n  %d %s", stage.Count, strings.ReplaceAll(stage.Name, "_", " "))
	}
	for _, reason := range slices.Sorted(maps.Keys(made.Dropped)) {
		text += fmt.Sprintf("\n  %d dropped: %s", made.Dropped[reason], reason)
	}
	if len(made.Dropped) > 0 {
		text += "\nWhat was dropped is in " + made.DroppedFile
	}
	return text
}
