package local

import (
	"context"
	"path/filepath"
	"strings"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/chat"
	"github.com/forage/forage/train/judge"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/internal/preflight"
	"github.com/forage/forage/train/run/internal/world"
	"github.com/forage/forage/train/synth"
)

// A Synthesis makes training data from the settings' data, or questions from their index if they name no data.
// docs/synth.md describes each kind.
type Synthesis struct {
	Kind     string // demos, queries, questions or simulator
	Settings recipe.Settings
	Indexes  []string // what is searched, in place of the setting index; only queries reads more than the first
	Limit    int      // of the questions; 0 is all
	Out      string   // a new file
}

// Synthesized says what a synthesis made of its input. If it kept nothing, Out was not written.
type Synthesized struct {
	Kept        int
	Dropped     map[synth.Reason]int
	DroppedFile string
	Stages      []synth.Stage
	Chat        *chat.Usage // nil if no second model was asked
	Corpora     []Corpus    // whose searchers have been closed
}

// A pipeline is a synthesis whose inputs are open.
type pipeline struct {
	machine  *Machine
	settings recipe.Settings
	tasks    []*rollout.Task
	corpora  []Corpus
	out      string
}

// Synthesize writes s.Out, and beside it what was dropped and a cache of replies, from which the same synthesis resumes.
func (m *Machine) Synthesize(ctx context.Context, s Synthesis) (Synthesized, error) {
	defer m.Scope()()
	write := map[string]func(pipeline, context.Context) (Synthesized, error){
		"demos": pipeline.demos, "queries": pipeline.queries, "questions": pipeline.questions, "simulator": pipeline.searches,
	}[s.Kind]
	if write == nil {
		return Synthesized{}, usage.Errorf("unknown kind of synthesis %q: use demos, queries, questions or simulator", s.Kind)
	}
	if err := whole.CheckFileUnused(s.Out); err != nil {
		return Synthesized{}, err
	}
	if s.Kind == "questions" && len(s.Settings.Data) == 0 {
		write = pipeline.fromDocuments
		if s.Limit > 0 {
			s.Settings.Synth.Documents.Count = min(s.Settings.Synth.Documents.Count, s.Limit)
		}
	}
	files, err := m.QuestionsBy(ctx, s.Settings, s.Settings.Data...)
	if err != nil {
		return Synthesized{}, err
	}
	if len(s.Indexes) == 0 {
		s.Indexes = []string{s.Settings.Index}
	}
	corpora := make([]Corpus, len(s.Indexes))
	for i, name := range s.Indexes {
		if corpora[i], err = m.Corpus(ctx, s.Settings, name, files...); err != nil {
			return Synthesized{}, err
		}
	}
	if s.Settings.Chat.Cache == "" {
		s.Settings.Chat.Cache = beside(s.Out, ".cache")
	}
	return write(pipeline{m, s.Settings, firstOf(rollout.Tasks(files...), s.Limit), corpora, s.Out}, ctx)
}

func beside(out, ending string) string { return strings.TrimSuffix(out, ".jsonl") + ending }

// A writer is the second model that a pipeline asks. It is empty if there is none.
type writer struct {
	client *chat.Client
	name   string
}

// stage returns the pipeline of one pass over some items. Its progress ends with the machine's present scope.
func (p pipeline) stage(w writer, title string, items int) synth.Pipeline {
	stage := p.askingOf(w)
	done, end := p.machine.options.Progress(title, items)
	p.machine.onClose(end)
	stage.Progress = done
	return stage
}

func (p pipeline) askingOf(w writer) synth.Pipeline {
	return synth.Pipeline{
		Settings: p.settings.Synth, Protocol: p.settings.Episode, Seed: lm.Seed(p.settings.Seed),
		Writer: w.client, Label: w.name, Match: p.settings.Reward.Match,
	}
}

func (p pipeline) openWriter(ctx context.Context, second *secondModel) (writer, error) {
	p.machine.note("Asking %s. Replies are kept in %s, so the same command resumes.", second.name, filepath.Clean(p.settings.Chat.Cache))
	client, err := p.machine.openSecond(ctx, second, p.settings)
	return writer{client, second.name}, err
}

func (p pipeline) loadPolicy(ctx context.Context) (synth.Policy, error) {
	a, err := p.machine.findAgent(ctx, p.settings)
	if err != nil {
		return synth.Policy{}, err
	}
	identity, err := a.fingerprint()
	if err != nil {
		return synth.Policy{}, err
	}
	env, err := a.start(p.corpora[0].Searcher)
	identity += p.corpora[0].identity + string(unusualMatch(p.settings)) // since the cache holds scores
	return synth.Policy{Env: env, Cache: p.settings.Chat.Cache, Identity: identity}, err
}

func (p pipeline) demos(ctx context.Context) (Synthesized, error) {
	withProposals := p.settings.Needs().SelfPlay
	y, err := p.stage(writer{}, "Searching", len(p.tasks)).Demonstrations(ctx, p.tasks, p.corpora[0].Searcher, withProposals)
	if err != nil {
		return Synthesized{}, err
	}
	return store(p, writer{}, y)
}

func (p pipeline) queries(ctx context.Context) (Synthesized, error) {
	w, err := p.queryWriter(ctx)
	if err != nil {
		return Synthesized{}, err
	}
	var searchers []search.Searcher
	for _, corpus := range p.corpora {
		searchers = append(searchers, corpus.Searcher)
	}
	y, err := p.stage(w, "Writing queries", len(p.tasks)).SearchKeys(ctx, p.tasks, searchers)
	if err != nil {
		return Synthesized{}, err
	}
	return store(p, w, y)
}

func (p pipeline) queryWriter(ctx context.Context) (writer, error) {
	if p.settings.Model == "" && p.settings.Chat.Model == "" {
		p.machine.note("No model is named, so each hop's only query is its own text.")
		return writer{}, nil
	}
	second, err := p.machine.findWriter(ctx, p.settings)
	if err != nil {
		return writer{}, err
	}
	return p.openWriter(ctx, second)
}

func (p pipeline) questions(ctx context.Context) (Synthesized, error) {
	if p.settings.Model == "" {
		return Synthesized{}, preflight.ErrNoModel
	}
	second, err := p.machine.findWriter(ctx, p.settings)
	if err != nil {
		return Synthesized{}, err
	}
	anchors, policyContext, err := p.findHardQuestions(ctx)
	if err != nil {
		return Synthesized{}, err
	}
	sized := p
	sized.settings.Episode.Context = policyContext // by which the writer's cache is sized
	w, err := sized.openWriter(ctx, second)
	if err != nil {
		return Synthesized{}, err
	}
	y, err := p.stage(w, "Writing questions", len(anchors.Kept)).NewQuestions(ctx, anchors.Kept, p.corpora[0].Searcher)
	if err != nil {
		return Synthesized{}, err
	}
	y.Dropped = append(anchors.Dropped, y.Dropped...)
	y.Stages = append(anchors.Stages, y.Stages...)
	return store(p, w, y)
}

// findHardQuestions frees the policy's memory before the writer is loaded.
func (p pipeline) findHardQuestions(ctx context.Context) (y synth.Yield[*rollout.Task], policyContext int, err error) {
	defer p.machine.Scope()()
	policy, err := p.loadPolicy(ctx)
	if err != nil {
		return y, 0, err
	}
	y, err = p.stage(writer{}, "Playing the questions", len(p.tasks)).Anchors(ctx, p.tasks, policy)
	return y, policy.Env.Context, err
}

func (p pipeline) searches(ctx context.Context) (Synthesized, error) {
	if p.settings.Model == "" {
		return Synthesized{}, preflight.ErrNoModel
	}
	w, err := p.labeller(ctx)
	if err != nil {
		return Synthesized{}, err
	}
	policy, err := p.loadPolicy(ctx)
	if err != nil {
		return Synthesized{}, err
	}
	stage := p.stage(w, "Playing and judging", len(p.tasks))
	y, err := stage.Searches(ctx, p.tasks, policy, judgeOf(p.settings, w.client), p.settings.Simulator)
	if err != nil {
		return Synthesized{}, err
	}
	return store(p, w, y)
}

func (p pipeline) labeller(ctx context.Context) (writer, error) {
	if p.settings.Judge.Kind != judge.Chat {
		return writer{name: world.JudgeName}, nil
	}
	second, err := p.machine.findWriter(ctx, p.settings)
	if err != nil {
		return writer{}, err
	}
	if err := p.machine.shareDevices(ctx, p.settings); err != nil {
		return writer{}, err
	}
	return p.openWriter(ctx, second)
}

// store writes what was dropped and then, if anything was kept, the output.
func store[T any](p pipeline, w writer, y synth.Yield[T]) (Synthesized, error) {
	if err := whole.CheckFileUnused(p.out); err != nil { // another synthesis may have written it meanwhile
		return Synthesized{}, err
	}
	droppedFile := beside(p.out, ".dropped.jsonl")
	if err := records.Write(droppedFile, y.Dropped); err != nil {
		return Synthesized{}, err
	}
	var used *chat.Usage
	if w.client != nil {
		used = new(w.client.Usage())
		p.machine.note("%s", describeUsage(w.name, *used))
		if err := w.client.Check(); err != nil {
			return Synthesized{}, err
		}
	}
	if len(y.Kept) > 0 {
		if err := records.Write(p.out, y.Kept); err != nil {
			return Synthesized{}, err
		}
	}
	dropped := map[synth.Reason]int{}
	for _, drop := range y.Dropped {
		dropped[drop.Reason]++
	}
	return Synthesized{Kept: len(y.Kept), Dropped: dropped, DroppedFile: droppedFile, Stages: y.Stages, Chat: used, Corpora: p.corpora}, nil
}
