package main

import (
	"cmp"
	"strings"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// readInputs checks the data and the models, and builds the loop.
func (t *training) readInputs() (err error) {
	s, needs := &t.settings, t.settings.Needs()
	var files []*dataset.File
	var searched corpus
	if needs.Questions {
		if files, err = readQuestions(s.Data); err != nil {
			return err
		}
	}
	tasks := rollout.Tasks(files...)
	if needs.Corpus {
		if searched, err = t.openCorpus(s.Index, files); err != nil {
			return err
		}
		t.manifest.Index = &rundir.Input{Name: searched.name, SHA256: searched.Fingerprint(), Documents: searched.Len()}
	}
	switch {
	case needs.Questions && needs.Corpus:
		note("Data: %d questions, searching %s", len(tasks), searched)
	case needs.Questions:
		note("Data: %d questions, searching a simulator", len(tasks))
	case needs.Corpus:
		note("Data: questions of its own, from %s", searched)
	}
	if t.checkpoint, t.env, err = t.findModel(s); err != nil {
		return err
	}
	if searched.Index != nil {
		t.env.Searcher = searched
	}
	if t.loop, err = s.LoopWith(t.ctx, t.env, tasks, &t.helpers); err != nil {
		return err
	}
	if needs.Chat {
		if t.helper, err = t.findHelper(*s); err != nil {
			return err
		}
	}
	return t.describeInputs()
}

func (t *training) loadModel(resume string) (err error) {
	s, o := t.settings, t.settings.Optimizer
	// A helper that is the starting model shares the policy's engine, and so its context.
	isShared := t.helper != nil && s.Chat.Model == ""
	if isShared {
		s.Episode.Context = max(s.Episode.Context, s.Chat.Context)
	}
	t.model, err = t.load(t.checkpoint, s, &model.Training{
		AdamW:           kernels.AdamW{Beta1: o.Beta1, Beta2: o.Beta2, Epsilon: o.Epsilon, WeightDecay: o.WeightDecay},
		MaxGradientNorm: o.MaxGradientNorm,
		LoRARank:        s.LoRA.Rank, LoRAAlpha: s.LoRA.Alpha, Seed: lm.Seed(s.Seed),
		Reference: t.loop.NeedsReference() || isShared, Critic: t.loop.Valuation != nil, Resume: resume,
	})
	if err != nil {
		return err
	}
	t.env.Sampler, t.loop.Learner, t.loop.Critic = t.model, t.model, t.model
	note("Model: %s in %s; compiling", s.Model, s.Engine.Precision)
	switch {
	case isShared:
		note("Asking the starting model, frozen")
		t.helpers.Chat, err = t.helper.through(t.model.Frozen(), cmp.Or(s.Chat.Context, s.Episode.Context), s.Chat), t.model.WarmUpFrozen()
	case t.helper != nil:
		note("Asking %s", t.helper.name)
		t.helpers.Chat, err = t.openHelper(t.helper, s)
	}
	if err != nil {
		return err
	}
	if s.Needs().Judge {
		t.helpers.Judge = judgeOf(s, t.helpers.Chat)
	}
	if s.Recipe != recipe.Supervised {
		note("An action stops at %s, or at the end tokens %v", strings.Join(s.Episode.Stops(), " or "), t.checkpoint.EndTokens)
		if err := cmp.Or(t.model.WarmUpSampling(), t.ctx.Err()); err != nil {
			return err
		}
	}
	return cmp.Or(t.model.WarmUpTraining(t.loop.UpdateObjective()), t.ctx.Err())
}
