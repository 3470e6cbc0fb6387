package main

import (
	"cmp"
	"errors"
	"strings"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// readInputs checks the data and the models, and builds the loop.
func (t *training) readInputs() (err error) {
	s, needs := &t.settings, t.settings.Needs()
	var files []*dataset.File
	if t.dataFiles, s.Data, err = fetch(t.ctx, s.Data...); err != nil {
		return err
	}
	if needs.Questions {
		if files, err = readQuestions(t.ctx, s.Data); err != nil {
			return err
		}
	}
	t.tasks = rollout.Tasks(files...)
	if needs.Corpus {
		if t.searched, err = t.openCorpus(*s, s.Index, files); err != nil {
			return err
		}
		if t.searched.showsSnippets() && s.Reward.Recall != 0 {
			return usageError{errors.New("the web never shows a gold paragraph: set reward.recall=0")}
		}
		t.manifest.Index = &rundir.Input{Name: t.searched.name, SHA256: t.searched.identity, Documents: t.searched.documents}
	}
	switch {
	case needs.Questions && needs.Corpus:
		note("Data: %d questions, searching %s", len(t.tasks), t.searched)
	case needs.Questions:
		note("Data: %d questions, searching a simulator", len(t.tasks))
	case needs.Corpus:
		note("Data: questions of its own, from %s", t.searched)
	}
	if t.checkpoint, t.env, err = t.findModel(s); err != nil {
		return err
	}
	t.env.Searcher = t.searched.Searcher
	if err := t.findServers(); err != nil {
		return err
	}
	if err := t.readHeldOut(); err != nil {
		return err
	}
	if s.Reward.HasHook() {
		h, err := t.openHook("reward", s.Reward.Command, s.Reward.URL, s.Hooks)
		if err != nil {
			return err
		}
		t.helpers.Reward = h.Reward
	}
	if needs.Chat {
		if t.helper, err = t.findHelper(*s); err != nil {
			return err
		}
	}
	planned, err := t.planMemory()
	if err != nil {
		return err
	}
	planned.Data = t.dataFiles
	if t.loop, err = planned.Loop(t.ctx, t.env, t.tasks, &t.helpers); err != nil {
		return err
	}
	return t.describeInputs()
}

// planMemory returns the settings with the plan's choices in them. A run keeps those only if it must
// repeat to the bit; any other is planned anew for the card that it resumes on.
func (t *training) planMemory() (planned recipe.Settings, err error) {
	if t.plan, err = t.planTraining(t.settings, t.checkpoint.Architecture, t.helperArchitecture()); err != nil {
		return planned, err
	}
	planned = t.settings
	e, o := &planned.Engine, t.plan.Options
	e.Slots, e.CacheTokens, e.MicroBatch = o.Slots, o.CacheTokens, cmp.Or(e.MicroBatch, o.MicroBatch)
	if planned.Deterministic {
		t.settings = planned
	}
	// A recipe that limits how many episodes it plays at once goes by the slots that there are in all.
	if e.Slots *= t.pool.Devices; t.servers != nil {
		e.Slots = planned.Sampler.Concurrency * len(planned.Sampler.URLs)
	}
	e.Slots = min(e.Slots, 1<<16)
	return planned, nil
}

// helperArchitecture is empty unless the run asks a local model.
func (t *training) helperArchitecture() model.Architecture {
	if t.helper == nil || t.helper.checkpoint == nil {
		return model.Architecture{}
	}
	return t.helper.checkpoint.Architecture
}

func (t *training) loadModel(resume string) (err error) {
	s, o := t.settings, t.plan.Options
	note("%s", describePlan(t.plan))
	o.Training.Resume = resume
	markHooks(s)
	t.model, err = t.load(t.checkpoint, o)
	if err != nil {
		return err
	}
	t.env.Sampler, t.loop.Learner, t.loop.Critic = t.model, t.model, t.model
	note("Model: %s in %s; compiling", s.Model, s.Engine.Precision)
	if err := t.startHelper(); err != nil {
		return err
	}
	if s.Needs().Judge {
		t.helpers.Judge = judgeOf(s, t.helpers.Chat)
	}
	if s.Recipe != recipe.Supervised {
		note("An action stops at %s, or at the end tokens %v", strings.Join(t.env.Stops(), " or "), t.checkpoint.EndTokens)
		start := t.model.WarmUpSampling
		if t.servers != nil {
			start = t.startServers
		}
		if err := cmp.Or(start(), t.ctx.Err()); err != nil {
			return err
		}
	}
	return cmp.Or(t.model.WarmUpTraining(t.loop.UpdateObjective()), t.ctx.Err())
}

func (t *training) startHelper() (err error) {
	s, h := t.settings, t.helper
	switch {
	case h == nil:
		return nil
	case asksItself(s):
		note("Asking the starting model, frozen")
		t.helpers.Chat = h.through(t.model.Frozen(), cmp.Or(s.Chat.Context, s.Episode.Context), s.Chat)
		return t.model.WarmUpFrozen()
	}
	if note("Asking %s", h.name); h.server != nil {
		t.helpers.Chat, err = t.openHelper(h, s)
		return err
	}
	if h.loaded, err = t.forHelper().load(h.checkpoint, t.plan.Helper); err != nil {
		return err
	}
	t.helpers.Chat = h.through(h.loaded, t.plan.Helper.Context, s.Chat)
	return h.loaded.WarmUpSampling()
}
