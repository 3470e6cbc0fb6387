package local

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/shards"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/dataset/audit"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

// An Evaluation scores the settings' model on the settings' data. docs/evaluating.md describes its modes and controls.
type Evaluation struct {
	Settings recipe.Settings
	Modes    []eval.Mode // only eval.Agent, if there are none
	Control  string      // "empty" or "random" replaces the results of every search
	Limit    int         // of each file's questions; 0 is all
	Judge    bool        // has chat.model grade the answers too
	Out      string      // a file that keeps each question's result, from which the same evaluation resumes
}

// An Evaluated is the result of one file in one mode.
type Evaluated struct {
	File   string
	Mode   eval.Mode
	Corpus Corpus
	Result eval.Result
}

// Evaluate calls report with the result of each file in each mode, as it is ready.
func (m *Machine) Evaluate(ctx context.Context, e Evaluation, report func(Evaluated) error) error {
	defer m.Scope()()
	if len(e.Modes) == 0 {
		e.Modes = []eval.Mode{eval.Agent}
	}
	if e.Judge && e.Settings.Chat.Model == "" {
		return usage.Errorf("--judge needs chat.model, since a model must not grade itself")
	}
	if !slices.Contains([]string{"", "empty", "random"}, e.Control) {
		return usage.Errorf("unknown control %q: use empty or random", e.Control)
	}
	sets, err := m.findData(ctx, e.Settings.Data)
	if err != nil {
		return err
	}
	files, err := m.readQuestions(ctx, e.Settings, sets)
	if err != nil {
		return err
	}
	for _, file := range files {
		m.warn(audit.Check(file.Questions, file.Path).Advice(e.Settings.Reward.Match))
	}
	corpus, err := m.corpusToEvaluate(ctx, e, files)
	if err != nil {
		return err
	}
	a, err := m.findAgent(ctx, e.Settings)
	if err != nil {
		return err
	}
	e.Settings.Episode = a.protocol
	sheets, err := m.openSheets(ctx, e, sets, a, corpus)
	if err != nil {
		return err
	}
	env, grader, err := m.startEvaluated(ctx, e, a, corpus)
	if err != nil {
		return err
	}
	job := evaluator{Evaluation: e, machine: m, env: env, corpus: corpus, grader: grader, sheets: sheets, report: report}
	for _, file := range files {
		for _, mode := range e.Modes {
			if err := job.score(ctx, file, mode); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *Machine) corpusToEvaluate(ctx context.Context, e Evaluation, files []*dataset.File) (Corpus, error) {
	if !slices.ContainsFunc(e.Modes, func(mode eval.Mode) bool { return mode != eval.Closed }) {
		return Corpus{}, nil
	}
	if e.Control == "empty" {
		return Corpus{Searcher: eval.Empty{}, Name: "an empty retriever", identity: e.Control}, nil
	}
	corpus, err := m.Corpus(ctx, e.Settings, e.Settings.Index, files...)
	if err != nil {
		return Corpus{}, err
	}
	if e.Control == "" {
		var scored []*dataset.File
		for _, file := range files {
			scored = append(scored, &dataset.File{Path: file.Path, Questions: firstOf(file.Questions, e.Limit)})
		}
		_, err := m.sampleGold(ctx, corpus, scored)
		return corpus, err
	}
	library, isLibrary := corpus.Searcher.(search.Library)
	if !isLibrary {
		return Corpus{}, usage.Errorf("random passages can be drawn only from an index on this machine: give one as --index")
	}
	return Corpus{
		Searcher: eval.Random{Library: library, Seed: lm.Seed(e.Settings.Seed)},
		Name:     "random passages of " + corpus.Name, Documents: library.Len(), identity: e.Control + corpus.identity,
	}, nil
}

func (c Corpus) in(mode eval.Mode) Corpus {
	if mode == eval.Closed {
		return Corpus{Name: "no corpus"}
	}
	return c
}

// startEvaluated loads the model, and any that grades it.
func (m *Machine) startEvaluated(ctx context.Context, e Evaluation, a agent, corpus Corpus) (*rollout.Env, *chat.Client, error) {
	if e.Judge {
		if err := m.shareDevices(ctx, e.Settings); err != nil {
			return nil, nil, err
		}
	}
	env, err := a.start(corpus.Searcher)
	if err != nil || !e.Judge {
		return env, nil, err
	}
	second, err := m.findSecond(ctx, e.Settings, model.Finder.Find)
	if err != nil {
		return nil, nil, err
	}
	grader, err := m.openSecond(ctx, second, e.Settings)
	return env, grader, err
}

type sheetKey struct {
	file string
	mode eval.Mode
}

// openSheets checks every file and mode against the results that e.Out holds, before any is played.
func (m *Machine) openSheets(
	ctx context.Context, e Evaluation, sets []shards.Set, a agent, corpus Corpus,
) (map[sheetKey]*eval.Sheet, error) {
	if e.Out == "" {
		return nil, nil
	}
	s := e.Settings
	modelHash, err := a.fingerprint()
	if err != nil {
		return nil, err
	}
	log, err := eval.OpenLog(e.Out)
	if err != nil {
		return nil, err
	}
	m.onClose(func() { _ = log.Close() })               // every line has been written
	sampled, _ := s.Eval.Env(rollout.Env{}, eval.Agent) // whose mode is known
	sheets := map[sheetKey]*eval.Sheet{}
	for _, set := range sets {
		dataHash, err := hashOf(ctx, set)
		if err != nil {
			return nil, err
		}
		for _, mode := range e.Modes {
			sheets[sheetKey{set.Name, mode}], err = log.Sheet(set.Name, mode, eval.Setup{
				Model: a.name, ModelHash: modelHash, DataHash: dataHash, SettingsHash: hashDeciding(s),
				Corpus: corpus.in(mode).String(), CorpusHash: corpus.in(mode).identity,
				Metric: fmt.Sprintf("the mean of %d at temperature %v, %s", s.Eval.Samples, sampled.Temperature, describeMatch(s)),
			})
			if err != nil {
				return nil, err
			}
		}
	}
	return sheets, nil
}

// unusualMatch is empty for the default rule, which stored results do not name.
func unusualMatch(s recipe.Settings) reward.Match {
	if s.Reward.Match == reward.BySearchR1 {
		return ""
	}
	return s.Reward.Match
}

func describeMatch(s recipe.Settings) string {
	if match := unusualMatch(s); match != "" {
		return "with reward.match=" + string(match)
	}
	return "normalised as by Search-R1"
}

// hashDeciding hashes the settings that decide a result. It goes by keys, and passes over settings that are 0 or empty,
// so that a new setting changes no stored hash.
func hashDeciding(s recipe.Settings) string {
	scoring := s.Eval
	scoring.Data, scoring.Index, scoring.Every, scoring.Limit = nil, "", 0, 0 // which are for the scores during training
	// Settings that cannot act are left out, so that results which were stored before there were any can go on.
	if s.Episode.Thinking == "auto" {
		s.Episode.Thinking = ""
	}
	if s.Episode.OnFullContext != rollout.Forget {
		s.Episode.Forgotten = ""
	}
	if s.Episode.Kind != rollout.Native {
		s.Episode.Kind, s.Episode.ParallelCalls = "", 0
	}
	deciding := recipe.Settings{
		Episode: s.Episode, Eval: scoring, Tools: s.Tools, Seed: s.Seed, Engine: recipe.Engine{Precision: s.Engine.Precision},
		Reward: recipe.Reward{Match: unusualMatch(s)}, YaRN: s.YaRN,
	}
	hash := sha256.New()
	for _, c := range deciding.Changes(recipe.Settings{}) {
		fmt.Fprintf(hash, "%s=%q\n", c.Key, c.To)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// An evaluator is an evaluation whose models are loaded.
type evaluator struct {
	Evaluation
	machine *Machine
	env     *rollout.Env
	corpus  Corpus
	grader  *chat.Client
	sheets  map[sheetKey]*eval.Sheet
	report  func(Evaluated) error
}

func (e evaluator) score(ctx context.Context, file *dataset.File, mode eval.Mode) error {
	sheet := e.sheets[sheetKey{file.Path, mode}]
	if sheet != nil && sheet.Len() > 0 {
		e.machine.note("%s, %s: %d questions were done before.", file.Path, mode, sheet.Len())
	}
	if sheet != nil && sheet.IsCorpusUnchecked() {
		e.machine.warn(fmt.Sprintf("it cannot be told whether %s still finds what it found for those.", e.corpus.Name))
	}
	tasks := firstOf(rollout.Tasks(file), e.Limit)
	done, end := e.scoring(len(tasks), sheet)
	job := eval.Job{Settings: e.Settings.Eval, Mode: mode, Seed: lm.Seed(e.Settings.Seed), Sheet: sheet, Done: done}
	job.Match = e.Settings.Reward.Match
	result, err := job.Run(ctx, e.env, tasks)
	end()
	if err != nil {
		return err
	}
	gradingErr := e.grade(ctx, &result) // which does not hold back the other scores
	if err := e.report(Evaluated{File: file.Path, Mode: mode, Corpus: e.corpus.in(mode), Result: result}); err != nil {
		return err
	}
	return gradingErr
}

// scoring leaves out as many questions as were done before. A job reports those too, and at once.
func (e evaluator) scoring(questions int, sheet *eval.Sheet) (done, end func()) {
	before := 0
	if sheet != nil {
		before = sheet.Len()
	}
	if before >= questions {
		return func() {}, progress.Wait("Scoring").End
	}
	count, end := e.machine.options.Progress("Scoring", questions-before)
	var reported atomic.Int64
	return func() {
		if reported.Add(1) > int64(before) {
			count()
		}
	}, end
}

func (e evaluator) grade(ctx context.Context, result *eval.Result) error {
	if e.grader == nil {
		return nil
	}
	if err := result.Grade(ctx, judge.New(e.grader, e.Settings.Judge)); err != nil {
		return err
	}
	return e.grader.Check()
}
