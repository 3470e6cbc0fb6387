// Package learn takes a folder of documents to a trained agent. Each of its stages is a command of forage, which it prints and then
// runs, so that a user can repeat or vary any one by hand. docs/learn.md describes them.
package learn

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

// A Job is one call of forage learn.
type Job struct {
	Machine   *local.Machine // whose devices it never opens, since each stage needs all their memory
	Documents []string
	Dir       string
	Settings  []recipe.Override // the user's
	Hours     float64           // that training may take; 0 chooses them
	WarmSteps int               // 0 chooses them
	Device    string            // as --device and --devices, if they were given
	Devices   int

	// Forage runs a command. Its standard error is the job's own.
	Forage func(ctx context.Context, stdout io.Writer, args ...string) error
	Log    io.Writer
}

// What the stages write, inside the job's folder.
const (
	indexDir      = "index"
	questionsFile = "questions.jsonl"
	trainFile     = "data/train.jsonl"
	testFile      = "data/test.jsonl"
	demosFile     = "demos.jsonl"
	warmRun       = "warm"
	agentRun      = "agent"
	scoresDir     = "scores"
)

func (j Job) path(name string) string { return filepath.Join(j.Dir, name) }

func (j Job) has(name string) bool {
	_, err := os.Stat(j.path(name))
	return err == nil
}

func (j Job) note(format string, args ...any) {
	_, _ = fmt.Fprintln(j.Log, display.Printable(fmt.Sprintf(format, args...)))
}

// Run goes on from whatever the folder holds.
func (j Job) Run(ctx context.Context) (Outcome, error) {
	f, err := j.open(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer f.close()
	f.announce()
	for i, s := range stages {
		f.note("\n[%d/%d] %s", i+1, len(stages), s.title)
		if slices.Contains(f.Done, s.name) && s.name != "score" { // which may be asked for more questions, and repeats none
			f.note("That was done before.")
			continue
		}
		if err := s.run(f, ctx); err != nil {
			return Outcome{}, err
		}
		if err := f.markDone(s.name); err != nil {
			return Outcome{}, err
		}
	}
	return f.outcome()
}

var stages = []struct {
	name, title string
	run         func(*folder, context.Context) error
}{
	{"index", "Indexing the documents", (*folder).index},
	{"questions", "Making questions", (*folder).questions},
	{"split", "Holding some questions out", (*folder).split},
	{"warm", "The warm start", (*folder).warmStart},
	{"train", "Reinforcement learning", (*folder).train},
	{"score", "Scoring", (*folder).score},
}

// run prints a command and runs it. What that prints is progress to this job, whose own result comes last.
func (f *folder) run(ctx context.Context, args ...string) error {
	f.note("$ %s", commandLine(args...))
	if err := f.Forage(ctx, f.Log, args...); err != nil {
		return fmt.Errorf("forage %s stopped (%w): once the cause above is mended, the same forage learn goes on from there", args[0], err)
	}
	return nil
}

// runUnlessMade is for a command whose output appears whole or not at all.
func (f *folder) runUnlessMade(ctx context.Context, out string, args ...string) error {
	if f.has(out) {
		return nil
	}
	return f.run(ctx, append(args, "--out", f.path(out))...)
}

// searching starts the arguments of a command that plays or replays episodes.
func (f *folder) searching(command ...string) []string {
	return slices.Concat(command, []string{"--config", f.path(trainConfig), "--index", f.path(indexDir)}, f.deviceFlags())
}

func (f *folder) index(ctx context.Context) error {
	args := slices.Concat([]string{"index"}, asArguments(f.Documents))
	if f.Device != "" {
		args = append(args, "--device", f.Device)
	}
	args = append(args, "--config", f.path(trainConfig))
	if f.agent.SkipBadRows {
		args = append(args, "--skip-bad-rows")
	}
	if f.agent.Retriever.Encoder == "" {
		return f.runUnlessMade(ctx, indexDir, args...)
	}
	return f.run(ctx, append(args, "--out", f.path(indexDir))...) // which resumes by itself
}

func (f *folder) questions(ctx context.Context) error {
	if len(f.Data) > 0 {
		f.note("They are your own.")
		return nil
	}
	return f.runUnlessMade(ctx, questionsFile, f.searching("synth", "questions")...)
}

func (f *folder) split(ctx context.Context) error {
	sources := f.Data
	if len(sources) == 0 {
		sources = []string{f.path(questionsFile)}
	}
	count, err := f.countEnough(ctx, sources)
	if err != nil {
		return err
	}
	args := slices.Concat([]string{"split"}, asArguments(sources), []string{
		"--test", strconv.Itoa(f.heldOut(count)), "--seed", fmt.Sprint(f.agent.Seed),
	})
	if len(f.Data) > 0 {
		args = append(args, f.ownFileFlags()...)
	}
	return f.runUnlessMade(ctx, filepath.Dir(trainFile), args...)
}

func (f *folder) warmStart(ctx context.Context) error {
	args := append(f.searching("synth", "demos"), "--data", f.path(trainFile))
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

func (f *folder) score(ctx context.Context) error {
	sets := [][]string{{"--data", f.path(testFile)}}
	for _, name := range f.EvalData {
		sets = append(sets, append([]string{"--data", name}, f.ownFileFlags()...))
	}
	for _, system := range [][]string{
		{"--model", f.agent.Model, "--mode", "agent,rag", "--out", f.scoresOf("untrained")},
		{"--model", f.path(warmRun), "--out", f.scoresOf("warm")},
		{"--model", f.path(agentRun), "--out", f.scoresOf("agent")},
		{"--model", f.path(agentRun), "--control", "empty", "--out", f.scoresOf("empty")},
	} {
		for _, data := range sets {
			if err := f.run(ctx, slices.Concat(f.searching("eval"), data, system)...); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j Job) scoresOf(system string) string { return j.path(filepath.Join(scoresDir, system+".jsonl")) }
