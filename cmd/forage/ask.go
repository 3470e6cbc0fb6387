package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/local"
)

func askCommand() *cli.Command {
	return &cli.Command{
		Name: "ask", Usage: "Watch a model search for the answer to one question.", ArgsUsage: "QUESTION",
		UsageText: `forage ask --model runs/a --index wiki.idx "Who founded the company that makes Go?"`,
		Flags:     withSettings(modelFlag(), baseFlag(), textFlag("index", indexUsage)),
		Action:    onDevices(ask),
	}
}

func ask(c *cli.Context, m *local.Machine) error {
	if err := expect(c, 1, math.MaxInt, "model", "index"); err != nil {
		return err
	}
	task := &rollout.Task{Question: dataset.Question{Text: strings.TrimSpace(strings.Join(c.Args().Slice(), " "))}}
	if task.Text == "" {
		return usagef(c, "the question is empty")
	}
	settings, err := inferenceSettings(c, m)
	if err != nil {
		return err
	}
	corpus, err := m.Corpus(c.Context, settings, settings.Index)
	if err != nil {
		return err
	}
	note("Searching %s", corpus)
	withoutRows(&settings.Episode)
	settings.Engine.Slots = 1
	settings.Engine.DecodeChunk = 2 // so that the text comes smoothly
	settings.Temperature = settings.Eval.Temperature
	env, err := m.Agent(c.Context, settings, corpus.Searcher)
	if err != nil {
		return err
	}
	env.Watch = streamer(env.Tokenizer)
	answering := progress.Wait("Answering")
	group, err := env.Play(c.Context, task, lm.Seed(settings.Seed), 1)
	answering.End()
	note("")
	if err != nil {
		return err
	}
	if sources := sourcesOf(group[0]); len(sources) > 0 {
		note("Sources:\n  %s", display.Printable(strings.Join(sources, "\n  ")))
	}
	record := group[0].Record()
	if _, given := group[0].Answer(); !given {
		return report(c, record, "No answer (%s)", record.End)
	}
	return report(c, record, "%s", record.Answer)
}

// sourcesOf has a line for each file and title among the passages that were shown. A corpus's row goes by its id.
func sourcesOf(a rollout.Attempt) (lines []string) {
	for _, turn := range a.Turns() {
		for _, call := range turn.Exchanges() {
			for _, hit := range call.Hits {
				line := strings.TrimSpace(cmp.Or(hit.Source, hit.ID) + "  " + strings.Join(strings.Fields(hit.Title), " "))
				if hit.ID != "" && !slices.Contains(lines, line) {
					lines = append(lines, line)
				}
			}
		}
	}
	return lines
}

// streamer prints tokens as they come, holding back those that end inside a character.
func streamer(tokenizer lm.Tokenizer) func([]int32) {
	var held []int32
	return func(tokens []int32) {
		held = append(held, tokens...)
		if text := tokenizer.Decode(held); !strings.HasSuffix(text, "\uFFFD") {
			fmt.Fprint(stderr, display.Printable(text))
			held = nil
		}
	}
}

// withoutRows is for questions that come from no file.
func withoutRows(episode *rollout.Protocol) {
	if episode.PromptFromData {
		note("These questions have no rows to take their prompts from, so they get episode.prompt. " +
			"Set that to the wording that the model was trained with.")
	}
	episode.PromptFromData = false
}
