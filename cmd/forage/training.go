package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// A training wires a loop to a model and a run's folder. train, sft and demo all use it.
type training struct {
	*session
	settings   recipe.Settings
	printEvery int

	checkpoint *model.Checkpoint
	env        *rollout.Env
	loop       *train.Loop
	manifest   rundir.Manifest
	model      *model.Model
}

// startRun trains from the beginning. The folder is made only once all else has proved sound.
func (s *session) startRun(settings recipe.Settings, dir string, printEvery int) (train.Metrics, error) {
	defer s.unwind(len(s.cleanups))
	t := &training{session: s, settings: settings, printEvery: printEvery}
	if err := whole.CheckUnused(dir); err != nil {
		return nil, err
	}
	if err := t.readInputs(); err != nil {
		return nil, err
	}
	if err := t.loadModel(""); err != nil {
		return nil, err
	}
	config, err := t.settings.YAML()
	if err != nil {
		return nil, err
	}
	if err := rundir.Pin(t.settings.Model); err != nil {
		return nil, err
	}
	run, err := rundir.Create(dir, config, t.manifest)
	if err != nil {
		return nil, err
	}
	defer run.Close()
	return t.train(run, 0)
}

// resumeRun goes on from a run's last checkpoint.
func (s *session) resumeRun(dir string, changes ...recipe.Override) (train.Metrics, error) {
	run, err := rundir.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := run.Lock(); err != nil {
		return nil, err
	}
	defer run.Close()
	stored, err := recipe.ReadConfig(run.ConfigPath())
	if err != nil {
		return nil, err
	}
	t := &training{session: s, printEvery: 1}
	if t.settings, err = s.settings(append(stored, changes...)...); err != nil {
		return nil, err
	}
	done, saved, err := run.Latest()
	switch {
	case err != nil:
		return nil, err
	case done >= t.settings.Steps:
		note("%s has already taken %d steps; give a larger --steps to go on.", dir, done)
		return run.Rewind(done)
	}
	if err := t.readInputs(); err != nil {
		return nil, err
	}
	if err := run.Manifest.Differs(t.manifest); err != nil {
		return nil, err
	}
	if err := t.loadModel(saved); err != nil {
		return nil, err
	}
	config, err := t.settings.YAML()
	if err == nil {
		_, err = run.Rewind(done)
	}
	if err == nil {
		err = run.SetConfig(config)
	}
	if err != nil {
		return nil, err
	}
	note("Resuming after step %d.", done)
	return t.train(run, done)
}

// readInputs checks the data and the model, and builds the loop.
func (t *training) readInputs() (err error) {
	s := &t.settings
	var tasks []*rollout.Task
	var searched corpus
	if s.Recipe != recipe.Supervised {
		files, err := readQuestions(s.Data)
		if err != nil {
			return err
		}
		if searched, err = t.openCorpus(s.Index, files); err != nil {
			return err
		}
		tasks = rollout.Tasks(files...)
		t.manifest.Index = &rundir.Input{Name: searched.name, SHA256: searched.Fingerprint(), Documents: searched.Len()}
		note("Data: %d questions, searching %s", len(tasks), searched)
	}
	if t.checkpoint, t.env, err = t.findModel(s); err != nil {
		return err
	}
	if searched.Index != nil {
		t.env.Searcher = searched
	}
	if t.loop, err = s.Loop(t.ctx, t.env, tasks); err != nil {
		return err
	}
	return t.describeInputs()
}

func (t *training) loadModel(resume string) (err error) {
	s, o := t.settings, t.settings.Optimizer
	t.model, err = t.load(t.checkpoint, s, &model.Training{
		AdamW:           kernels.AdamW{Beta1: o.Beta1, Beta2: o.Beta2, Epsilon: o.Epsilon, WeightDecay: o.WeightDecay},
		MaxGradientNorm: o.MaxGradientNorm,
		LoRARank:        s.LoRA.Rank, LoRAAlpha: s.LoRA.Alpha, Seed: lm.Seed(s.Seed),
		Reference: t.loop.NeedsReference(), Critic: t.loop.Valuation != nil, Resume: resume,
	})
	if err != nil {
		return err
	}
	t.env.Sampler, t.loop.Learner, t.loop.Critic = t.model, t.model, t.model
	note("Model: %s in %s; compiling", s.Model, s.Engine.Precision)
	if s.Recipe != recipe.Supervised {
		note("An action stops at %s, or at the end tokens %v", strings.Join(rollout.StopStrings(), " or "), t.checkpoint.EndTokens)
		if err := cmp.Or(t.model.WarmUpSampling(), t.ctx.Err()); err != nil {
			return err
		}
	}
	return cmp.Or(t.model.WarmUpTraining(t.loop.UpdateObjective()), t.ctx.Err())
}

// train takes the steps after those done, and returns the last one's metrics.
func (t *training) train(run *rundir.Run, done int) (last train.Metrics, err error) {
	s, bar := t.settings, newBar("Training", t.settings.Steps-done)
	defer bar.Close()
	err = t.loop.Run(t.ctx, done+1, func(step train.Step) error {
		last = step.Metrics
		if isFirst := step.Number == done+1; isFirst || step.Number%t.printEvery == 0 {
			_ = bar.Clear()
			note("%s", stepLine(last))
		}
		_ = bar.Add(1)
		if s.Recipe != recipe.Supervised {
			if err := run.SaveRollouts(step.Number, episodesOf(step.Groups)); err != nil {
				return err
			}
		}
		if err := run.AppendMetrics(last); err != nil || step.Number%s.Save.Every != 0 && step.Number != s.Steps {
			return err
		}
		return run.SaveCheckpoint(step.Number, s.Save.Keep, t.model.Save)
	})
	if err != nil {
		_ = bar.Clear()
		note("To go on from the last checkpoint: forage train --resume %s", run.Dir)
		return nil, fmt.Errorf("%s: %w", run.Dir, err)
	}
	return last, nil
}

func episodesOf(groups []rollout.Group) (episodes []any) {
	for i, group := range groups {
		for _, attempt := range group {
			episodes = append(episodes, struct {
				Group int `json:"group"`
				rollout.Record
			}{i, attempt.Record()})
		}
	}
	return episodes
}
