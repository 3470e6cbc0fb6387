package learn

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search/bm25"
)

// What the stages write, inside the job's folder.
const (
	indexDir      = "index"
	questionsFile = "questions.jsonl"
	dataDir       = "data"
	trainFile     = "data/train.jsonl"
	testFile      = "data/test.jsonl"
	demosFile     = "demos.jsonl"
	warmRun       = "warm"
	agentRun      = "agent"
	scoresDir     = "scores"
)

// Scoring is never marked as done, since it may be asked for more files. It repeats no question.
const scoring = "score"

var stages = []struct {
	name, title string
	run         func(*folder, context.Context) error
}{
	{"index", "Indexing the documents", (*folder).index},
	{"questions", "Making questions", (*folder).questions},
	{"split", "Holding some questions out", (*folder).split},
	{warmRun, "The warm start", (*folder).warmStart},
	{agentRun, "Reinforcement learning", (*folder).train},
	{scoring, "Scoring", (*folder).score},
}

func (f *folder) index(ctx context.Context) error {
	args := slices.Concat([]string{"index"}, asArguments(f.in.Documents), []string{"--config", f.path(trainConfig)})
	if f.Device != "" {
		args = append(args, "--device", f.Device)
	}
	if f.agent.SkipBadRows {
		args = append(args, "--skip-bad-rows")
	}
	if f.agent.Retriever.Encoder == "" {
		return f.runUnlessMade(ctx, indexDir, args...)
	}
	return f.run(ctx, append(args, "--out", f.path(indexDir))...) // which resumes by itself
}

const moreDocuments = "add documents, or give your own questions as --data"

func (f *folder) questions(ctx context.Context) error {
	if f.in.own != nil {
		f.note("They are your own.")
		return nil
	}
	if err := f.checkSeveralDocuments(); err != nil {
		return err
	}
	return f.runUnlessMade(ctx, questionsFile, f.searching("synth", "questions")...)
}

// checkSeveralDocuments relies on a file's passages being neighbours.
func (f *folder) checkSeveralDocuments() error {
	index, err := bm25.Open(f.path(indexDir), bm25.Defaults())
	if err != nil {
		return err
	}
	defer index.Close()
	first, err := index.Document(0)
	if err != nil {
		return err
	}
	last, err := index.Document(index.Len() - 1)
	if err == nil && first.Source != "" && first.Source == last.Source {
		return fmt.Errorf("%s is the only document, so none can be held out: %s", first.Source, moreDocuments)
	}
	return err
}

func (f *folder) split(ctx context.Context) error {
	count := len(f.in.own)
	args := slices.Concat([]string{"split"}, asArguments(f.in.Data), f.ownFileFlags())
	if f.in.own == nil {
		var err error
		if count, err = countRows(f.path(questionsFile)); err != nil {
			return err
		}
		if count < leastMadeQuestions {
			return fmt.Errorf("the documents gave only %d questions, and at least %d are needed: %s",
				count, leastMadeQuestions, moreDocuments)
		}
		args = append([]string{"split"}, asArguments([]string{f.path(questionsFile)})...)
	}
	return f.runUnlessMade(ctx, dataDir, append(args, "--test", strconv.Itoa(f.heldOut(count)), "--seed", fmt.Sprint(f.agent.Seed))...)
}

func countRows(path string) (count int, err error) {
	err = records.Read(path, func(json.RawMessage, int) error {
		count++
		return nil
	})
	return count, err
}

func (f *folder) warmStart(ctx context.Context) error {
	questions, err := countRows(f.path(trainFile))
	if err != nil {
		return err
	}
	args := append(f.searching("synth", "demos"), "--data", f.path(trainFile), "--limit", strconv.Itoa(demonstrated(questions)))
	if err := f.runUnlessMade(ctx, demosFile, args...); err != nil {
		return err
	}
	demos, err := countRows(f.path(demosFile))
	if err != nil {
		return err
	}
	args = slices.Concat([]string{"sft", "--config", f.path(warmConfig), "--data", f.path(demosFile)}, f.deviceFlags())
	return f.startOrResume(ctx, warmRun, f.warmSteps(demos), args)
}

func (f *folder) train(ctx context.Context) error {
	questions, err := countRows(f.path(trainFile))
	if err != nil {
		return err
	}
	args := append(f.searching("train"), "--model", f.path(warmRun), "--data", f.path(trainFile))
	return f.startOrResume(ctx, agentRun, f.agentSteps(questions), args)
}

func (f *folder) startOrResume(ctx context.Context, run string, steps int, args []string) error {
	if f.has(run) {
		return f.run(ctx, slices.Concat([]string{"train", "--resume", f.path(run)}, f.deviceFlags())...)
	}
	return f.run(ctx, append(args, "--steps", strconv.Itoa(steps), "--out", f.path(run))...)
}

// A questionSet is a file of questions, and the folder of its results.
type questionSet struct {
	name, dir string
	flags     []string
}

// questionSets gives each version of a file a folder of its own.
func (f *folder) questionSets() []questionSet {
	sets := []questionSet{{f.path(testFile), f.path(scoresDir + "/held-out"), nil}}
	for _, file := range f.in.scored {
		sets = append(sets, questionSet{file.name, f.path(scoresDir + "/" + filepath.Base(file.name) + "-" + file.hash), f.ownFileFlags()})
	}
	return sets
}

func (s questionSet) resultsOf(model string) string { return filepath.Join(s.dir, model+".jsonl") }

func (f *folder) score(ctx context.Context) error {
	trained, err := f.Machine.Questions(ctx, f.path(trainFile))
	if err != nil {
		return err
	}
	for _, file := range f.in.scored {
		if count := overlap(file.questions, questionsIn(trained)); count > 0 {
			f.note("Warning: %d of the questions in %s were also made from the documents, and were trained on.", count, file.name)
		}
	}
	for _, set := range f.questionSets() {
		for _, system := range [][]string{
			{"--model", f.agent.Model, "--mode", "agent,rag", "--out", set.resultsOf("untrained")},
			{"--model", f.path(warmRun), "--out", set.resultsOf("warm")},
			{"--model", f.path(agentRun), "--out", set.resultsOf("agent")},
			{"--model", f.path(agentRun), "--control", "empty", "--out", set.resultsOf("empty")},
		} {
			if err := f.run(ctx, slices.Concat(f.searching("eval"), []string{"--data", set.name}, set.flags, system)...); err != nil {
				return err
			}
		}
	}
	return nil
}
