package local

import (
	"context"

	"github.com/forage/forage/internal/shards"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/remote"
	"github.com/forage/forage/search"
	"github.com/forage/forage/tokenize"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/coverage"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run"
)

// Open implements run.Machine.
func (m *Machine) Open(ctx context.Context, settings recipe.Settings) (_ *run.Setup, err error) {
	closeAll := m.Scope()
	defer func() {
		if err != nil {
			closeAll()
		}
	}()
	in, err := m.readInputs(ctx, settings, model.Finder.Find)
	if err != nil {
		return nil, err
	}
	manifest, err := m.manifestOf(ctx, in)
	if err != nil {
		return nil, err
	}
	stored, err := in.storedSettings(manifest)
	if err != nil {
		return nil, err
	}
	load := func(ctx context.Context, from string) (*run.Models, error) { return m.loadRun(ctx, in, stored, from) }
	return &run.Setup{
		Settings:        stored,
		Manifest:        manifest,
		Spellings:       spellingsOf(in.checkpoint.Tokenizer),
		CheckpointBytes: in.plan.SavedBytes,
		Unfit:           in.data.checkRecallEarnable(),
		Load:            load,
		Close:           closeAll,
	}, nil
}

// inputs are all of a run that can be read and checked without its weights.
type inputs struct {
	settings   recipe.Settings // whose context fits the model
	data       data
	heldOut    *data // nil unless eval.data is set
	checkpoint *model.Checkpoint
	prompter   prompter
	servers    *remote.Sampler   // nil unless they sample in the policy's place
	second     *secondModel      // nil unless the method asks one
	teacher    *model.Checkpoint // nil unless teacher.model is set
	rewardHook rewardHook
	plan       Plan
	prepared   recipe.Inputs
}

// data are files to train or to evaluate on, and what their questions search.
type data struct {
	sets   []shards.Set
	files  []*dataset.File
	tasks  []*rollout.Task
	corpus Corpus

	rewardedGold coverage.Count // of a sample, if recall is rewarded
}

func (m *Machine) readInputs(ctx context.Context, s recipe.Settings, find finder) (*inputs, error) {
	training, err := m.readTrainingData(ctx, s)
	if err != nil {
		return nil, err
	}
	checkpoint, err := m.findCheckpoint(ctx, policyOf(s), find)
	if err != nil {
		return nil, err
	}
	p, err := m.newPrompter(s, checkpoint.Tokenizer, checkpoint.MaxContext())
	if err != nil {
		return nil, err
	}
	s.Episode = p.protocol
	servers, err := m.openTrainingServers(ctx, s, checkpoint)
	if err != nil {
		return nil, err
	}
	heldOut, err := m.readHeldOut(ctx, s, p, training.corpus)
	if err != nil {
		return nil, err
	}
	hook, err := m.openRewardHook(s, checkpoint.Tokenizer.Spelling)
	if err != nil {
		return nil, err
	}
	var second *secondModel
	if s.Needs().Chat {
		if second, err = m.findSecond(ctx, s, find); err != nil {
			return nil, err
		}
	}
	teacher, err := m.findTeacher(ctx, s, checkpoint, find)
	if err != nil {
		return nil, err
	}
	shapes := architectures{policy: checkpoint.Architecture, second: second.architecture()}
	if teacher != nil {
		shapes.teacher = &teacher.Architecture
	}
	plan, err := m.planMemory(ctx, s, shapes)
	if err != nil {
		return nil, err
	}
	done, end := m.progressIfMany("Checking prompts", len(training.tasks))
	toPrepare := plan.loopSettings(shards.Paths(training.sets...))
	prepared, err := toPrepare.PrepareCounting(ctx, p.env(nil, training.corpus.Searcher), training.tasks, done)
	end()
	if err != nil {
		return nil, err
	}
	if err := prepared.CheckRewarded(&recipe.Helpers{Reward: hook}); err != nil {
		return nil, err
	}
	in := &inputs{
		settings: s, data: training, heldOut: heldOut, checkpoint: checkpoint, prompter: p,
		servers: servers, second: second, teacher: teacher, rewardHook: hook, plan: plan, prepared: prepared,
	}
	m.warnOf(in)
	in.data.dropFiles()
	return in, nil
}

func (m *Machine) readTrainingData(ctx context.Context, s recipe.Settings) (data, error) {
	needs := s.Needs()
	sets, err := m.findData(ctx, s.Data)
	if err != nil {
		return data{}, err
	}
	var files []*dataset.File
	if needs.Questions {
		if files, err = m.readQuestions(ctx, s, sets); err != nil {
			return data{}, err
		}
	}
	var corpus Corpus
	if needs.Corpus {
		if corpus, err = m.Corpus(ctx, s, s.Index, files...); err != nil {
			return data{}, err
		}
	}
	if corpus.showsSnippets() && s.Reward.Recall != 0 {
		return data{}, usage.Errorf("the web never shows a gold paragraph: set reward.recall=0")
	}
	var gold coverage.Count
	if s.Reward.Recall != 0 {
		if gold, err = m.sampleGold(ctx, corpus, files); err != nil {
			return data{}, err
		}
	}
	tasks := rollout.Tasks(files...)
	switch {
	case needs.Questions && needs.Corpus:
		m.note("Data: %d questions, searching %s", len(tasks), corpus)
	case needs.Questions && needs.Simulator:
		m.note("Data: %d questions, searching a simulator", len(tasks))
	case needs.SelfPlay:
		m.note("Data: questions of its own, from %s", corpus)
	}
	return data{sets, files, tasks, corpus, gold}, nil
}

// readHeldOut takes the corpus of training, which the held-out questions search unless the settings give them their own.
func (m *Machine) readHeldOut(ctx context.Context, s recipe.Settings, p prompter, corpus Corpus) (*data, error) {
	if len(s.Eval.Data) == 0 {
		return nil, nil
	}
	sets, err := m.findData(ctx, s.Eval.Data)
	if err != nil {
		return nil, err
	}
	files, err := m.readQuestions(ctx, s, sets)
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		file.Questions = firstOf(file.Questions, s.Eval.Limit)
	}
	if holdsOutACorpus(s) || corpus.Searcher == nil {
		if corpus, err = m.Corpus(ctx, s, s.Eval.Index, files...); err != nil {
			return nil, err
		}
	}
	if _, err := m.sampleGold(ctx, corpus, files); err != nil {
		return nil, err
	}
	tasks := rollout.Tasks(files...)
	m.note("Held out: %d questions, searching %s", len(tasks), corpus)
	env := p.env(nil, corpus.Searcher)
	done, end := m.progressIfMany("Checking held-out prompts", len(tasks))
	defer end()
	for _, task := range tasks {
		if _, err := env.Root(ctx, task, 0); err != nil {
			return nil, err
		}
		done()
	}
	return &data{sets: sets, files: files, tasks: tasks, corpus: corpus}, nil
}

// firstOf takes all the items for a limit of 0.
func firstOf[T any](items []T, limit int) []T {
	if limit == 0 {
		return items
	}
	return items[:min(len(items), limit)]
}

// firstPrompt is that of the first question or, where there are none, of a proposer that is shown the first document.
func (in *inputs) firstPrompt(ctx context.Context) ([]int32, error) {
	env, task := in.prompter.env(nil, in.data.corpus.Searcher), new(rollout.Task)
	if len(in.data.tasks) > 0 {
		task = in.data.tasks[0]
	} else if library, isLibrary := env.Searcher.(search.Library); isLibrary {
		document, err := library.Document(0)
		if err != nil {
			return nil, err
		}
		env.ProposerPrompt = in.settings.SelfPlay.Prompt
		if env, task, err = env.Proposing(document); err != nil {
			return nil, err
		}
	}
	root, err := env.Root(ctx, task, 0)
	if err != nil {
		return nil, err
	}
	return root.Observation, nil
}

func spellingsOf(tokenizer *tokenize.Tokenizer) [][]byte {
	spellings := make([][]byte, tokenizer.Size())
	for id := range spellings {
		spellings[id] = tokenizer.Spelling(int32(id))
	}
	return spellings
}

// holdsOutACorpus reports that the held-out questions do not search the corpus of training.
func holdsOutACorpus(s recipe.Settings) bool {
	return s.Index == "" || s.Eval.Index != "" && s.Eval.Index != s.Index
}
