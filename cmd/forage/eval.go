package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

func evalCommand() *cli.Command {
	return &cli.Command{
		Name: "eval", Usage: "score a model's answers, or a run's saved episodes",
		UsageText: "forage eval --model runs/a --data hotpot_dev.json --index wiki.idx --mode agent,rag,closed --out a.jsonl\nforage eval --rollouts runs/a --set 'reward.command=python3 reward.py'",
		Flags: withSettings(
			modelFlag(), dataFlag("questions"), indexFlag(),
			&cli.StringFlag{Name: "mode", Value: "agent", Usage: "any of `agent,rag,rag-cot,rag-decompose,closed`"},
			&cli.StringFlag{Name: "control", Usage: "make searches find nothing or anything: `empty` or random"},
			outFlag("keep each question's result in this `FILE`, for compare; the same command then resumes"),
			countFlag("samples", "play each question `K` times, for pass@k; at temperature 1 unless eval.temperature is set", "1"),
			&cli.BoolFlag{Name: "judge", Usage: "also have the model that chat.model names grade the answers", DisableDefaultText: true},
			countFlag("limit", "score only the first `N` questions of each file", "all"),
			&cli.StringFlag{Name: "rollouts", Usage: "score the episodes that `RUN` has saved, with no model"},
			devicesFlag(),
		),
		Action: func(c *cli.Context) error {
			if c.IsSet("rollouts") {
				return withSearch(rescore)(c)
			}
			return withSession(evaluate)(c)
		},
	}
}

// An evaluation is one use of the command.
type evaluation struct {
	*session
	settings recipe.Settings
	modes    []eval.Mode
	searched corpus
	env      *rollout.Env
	grader   *chat.Client
	log      *eval.Log
	sheets   map[[2]string]*eval.Sheet // by file and mode
}

func evaluate(c *cli.Context, s *session) (err error) {
	e := &evaluation{session: s}
	if err := e.readFlags(c); err != nil {
		return err
	}
	files, err := readQuestions(s.ctx, e.settings.Data)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(e.modes, func(mode eval.Mode) bool { return mode != eval.Closed }) {
		if err := e.openSearcher(c.String("control"), files); err != nil {
			return err
		}
	}
	a, err := s.findAgent(&e.settings)
	if err == nil && c.IsSet("out") {
		err = e.openLog(c.String("out"), a)
	}
	if err != nil {
		return err
	}
	e.env, a.env.Searcher = a.env, e.searched.Searcher
	if c.Bool("judge") {
		if err := s.shareDevices(e.settings); err != nil {
			return err
		}
	}
	if err := a.start(); err != nil {
		return err
	}
	if c.Bool("judge") {
		h, err := s.findHelper(e.settings)
		if err == nil {
			e.grader, err = s.openHelper(h, e.settings)
		}
		if err != nil {
			return err
		}
	}
	for _, file := range files {
		tasks := rollout.Tasks(file)
		for _, mode := range e.modes {
			if err := e.report(c, file.Path, mode, tasks[:min(len(tasks), cmp.Or(c.Int("limit"), len(tasks)))]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *evaluation) readFlags(c *cli.Context) (err error) {
	if err := expect(c, 0, 0, "model", "data"); err != nil {
		return err
	}
	for name := range strings.SplitSeq(c.String("mode"), ",") {
		mode := eval.Mode(strings.TrimSpace(name))
		if _, err := (eval.Settings{}).Env(rollout.Env{}, mode); err != nil {
			return usagef(c, "%v", err)
		} else if !slices.Contains(e.modes, mode) {
			e.modes = append(e.modes, mode)
		}
	}
	e.settings, err = e.settingsToUse(c)
	switch {
	case err != nil:
		return err
	case slices.ContainsFunc(c.StringSlice("set"), func(set string) bool {
		return strings.HasPrefix(set, "simulator.") || set == "recipe="+recipe.ZeroSearch
	}):
		return usageError{eval.ErrSimulated}
	case slices.ContainsFunc(c.StringSlice("set"), func(set string) bool { return strings.HasPrefix(set, "eval.limit=") }):
		return usagef(c, "eval.limit is for the scores during training: give --limit")
	case c.Bool("judge") && e.settings.Chat.Model == "":
		return usagef(c, "--judge needs chat.model, since a model must not grade itself")
	case !slices.Contains([]string{"", "empty", "random"}, c.String("control")):
		return usagef(c, "unknown control %q: use empty or random", c.String("control"))
	}
	return nil
}

func (e *evaluation) openSearcher(control string, files []*dataset.File) (err error) {
	if control == "empty" {
		e.searched = corpus{Searcher: eval.Empty{}, name: "an empty retriever", identity: control}
		return nil
	}
	if e.searched, err = e.openCorpus(e.settings, e.settings.Index, files); err != nil || control == "" {
		return err
	}
	library, isLibrary := e.searched.Searcher.(search.Library)
	if !isLibrary {
		return usageError{errors.New("random passages can be drawn only from an index on this machine")}
	}
	e.searched = corpus{eval.Random{Library: library, Seed: lm.Seed(e.settings.Seed)}, "random passages of " + e.searched.name, control + e.searched.identity, library.Len()}
	return nil
}

func (e *evaluation) corpusFor(mode eval.Mode) corpus {
	if mode == eval.Closed {
		return corpus{name: "no corpus"}
	}
	return e.searched
}

// openLog checks every file and mode against what the log holds, before any is played.
func (e *evaluation) openLog(path string, a agent) error {
	s := e.settings
	paths, pinned, err := fetch(e.ctx, s.Data...)
	if err != nil {
		return err
	}
	inputs, _, err := describeFiles(paths, pinned)
	modelHash, hashing := a.fingerprint()
	if err := errors.Join(err, hashing); err != nil {
		return err
	}
	if e.log, err = eval.OpenLog(path); err != nil {
		return err
	}
	e.atEnd(func() { _ = e.log.Close() }) // every line has been written
	sampled, _ := s.Eval.Env(rollout.Env{}, eval.Agent)
	e.sheets = map[[2]string]*eval.Sheet{}
	for i, file := range s.Data {
		for _, mode := range e.modes {
			e.sheets[[2]string{file, string(mode)}], err = e.log.Sheet(file, mode, eval.Setup{
				Model: a.name, ModelHash: modelHash, DataHash: inputs[i].SHA256, SettingsHash: hashDeciding(s),
				Corpus: e.corpusFor(mode).String(), CorpusHash: e.corpusFor(mode).identity,
				Metric: fmt.Sprintf("the mean of %d at temperature %v, normalised as by Search-R1", s.Eval.Samples, sampled.Temperature),
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// hashDeciding goes by keys, and passes over settings that are 0 or empty, so that a new setting changes no stored hash.
func hashDeciding(s recipe.Settings) string {
	s.Eval.Data, s.Eval.Index, s.Eval.Every, s.Eval.Limit = nil, "", 0, 0
	deciding, hash := recipe.Settings{Episode: s.Episode, Eval: s.Eval, Tools: s.Tools, Seed: s.Seed, Engine: recipe.Engine{Precision: s.Engine.Precision}}, sha256.New()
	for _, c := range deciding.Changes(recipe.Settings{}) {
		fmt.Fprintf(hash, "%s=%q\n", c.Key, c.To)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

func (e *evaluation) report(c *cli.Context, file string, mode eval.Mode, tasks []*rollout.Task) error {
	sheet := e.sheets[[2]string{file, string(mode)}]
	if sheet != nil && sheet.Len() > 0 {
		note("%s, %s: %d questions were done before.", file, mode, sheet.Len())
	}
	r, err := e.score(e.settings, e.env, eval.Job{Mode: mode, Sheet: sheet}, tasks)
	if err != nil {
		return err
	}
	var ungraded error // which does not hold back the other scores
	if e.grader != nil {
		ungraded = cmp.Or(r.Grade(e.ctx, judge.New(e.grader, e.settings.Judge)), e.grader.Check())
	}
	line := scored{File: file, Mode: mode, Result: r}
	if mode != eval.Closed {
		line.Corpus, line.Documents = e.searched.name, e.searched.documents
	}
	return cmp.Or(report(c, line, "%s, %s, %s\n%s", file, mode, e.corpusFor(mode), describeResult(r)), ungraded)
}

func (s *session) score(settings recipe.Settings, env *rollout.Env, job eval.Job, tasks []*rollout.Task) (eval.Result, error) {
	bar := newBar("Scoring", len(tasks))
	defer bar.Close()
	job.Settings, job.Seed, job.Done = settings.Eval, lm.Seed(settings.Seed), func() { _ = bar.Add(1) }
	return job.Run(s.ctx, env, tasks)
}
