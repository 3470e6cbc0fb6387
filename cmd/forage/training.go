package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/remote"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// A training wires a loop to a model and a run's folder. train, sft and demo all use it.
type training struct {
	*session
	settings   recipe.Settings
	printEvery int

	dataFiles  []string // where the settings' data lies
	tasks      []*rollout.Task
	searched   corpus
	heldOut    *heldOut // nil unless eval.data is set
	checkpoint *model.Checkpoint
	env        *rollout.Env
	loop       *train.Loop
	manifest   rundir.Manifest
	plan       model.Plan
	model      *model.Model
	servers    *remote.Sampler // nil unless they sample in the model's place
	isStale    bool            // they lack the latest update
	helper     *helper         // nil unless the recipe asks a model
	helpers    recipe.Helpers
}

// errRolledBack says that a run's folder has been taken back to a checkpoint, and is to be resumed.
var errRolledBack = errors.New("rolled back")

// startRun trains from the beginning. The folder is made only once all else has proved sound.
func (s *session) startRun(settings recipe.Settings, dir string, printEvery int) (train.Metrics, error) {
	return s.throughRollbacks(dir, printEvery, func(t *training) (train.Metrics, error) {
		t.settings = settings
		if err := whole.CheckUnused(dir); err != nil {
			return nil, err
		}
		if err := t.readInputs(); err != nil {
			return nil, err
		}
		if err := t.checkSpace(dir, 0, 0); err != nil {
			return nil, err
		}
		if err := t.loadModel(""); err != nil {
			return nil, err
		}
		config, err := t.settings.YAML()
		if err := errors.Join(err, rundir.Pin(t.settings.Model), rundir.Pin(t.settings.Chat.Model)); err != nil {
			return nil, err
		}
		run, err := rundir.Create(dir, config, t.manifest)
		if err != nil {
			return nil, err
		}
		defer run.Close()
		return t.train(run, rundir.Checkpoint{})
	})
}

// resumeRun goes on from a run's last sound checkpoint.
func (s *session) resumeRun(dir string, changes ...recipe.Override) (train.Metrics, error) {
	return s.throughRollbacks(dir, 1, func(t *training) (train.Metrics, error) { return t.resume(dir, changes...) })
}

func (s *session) throughRollbacks(dir string, printEvery int, attempt func(*training) (train.Metrics, error)) (train.Metrics, error) {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // or writing to a pipe whose reader has gone would end the process
	for opened := len(s.cleanups); ; {
		metrics, err := attempt(&training{session: s, printEvery: printEvery})
		if s.unwind(opened); !errors.Is(err, errRolledBack) {
			return metrics, err
		}
		attempt = func(t *training) (train.Metrics, error) { return t.resume(dir) }
	}
}

func (t *training) resume(dir string, changes ...recipe.Override) (train.Metrics, error) {
	run, err := rundir.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := run.Lock(); err != nil {
		return nil, err
	}
	defer run.Close()
	from, err := run.LastSound(func(damage error) { note("%v. Going back to an earlier step.", damage) })
	if err != nil {
		return nil, err
	}
	if t.settings, err = t.changedSettings(run, from, changes, mayChangeOnResuming, "a resumed run keeps its settings, though --fork can change them"); err != nil {
		return nil, err
	}
	if from.Step >= t.settings.Steps {
		note("%s has already taken %d steps; give a larger --steps to go on.", dir, from.Step)
		return metricsAt(run, from)
	}
	if t.hasSpent(run, from) {
		note("%s has spent its budget of %d sampled tokens; set a larger one to go on.", dir, t.settings.TokenBudget)
		return metricsAt(run, from)
	}
	if err := t.readInputs(); err != nil {
		return nil, err
	}
	kept, err := run.Checkpoints()
	if err := cmp.Or(err, run.Manifest.Differs(t.manifest), t.checkSpace(dir, from.Step, len(kept))); err != nil {
		return nil, err
	}
	if err := t.loadModel(from.Dir); err != nil {
		return nil, err
	}
	config, err := t.settings.YAML()
	if err != nil {
		return nil, err
	}
	if err := errors.Join(run.Rewind(from), run.SetConfig(config)); err != nil {
		return nil, err
	}
	note("Resuming after step %d.", from.Step)
	return t.train(run, from)
}

func metricsAt(run *rundir.Run, c rundir.Checkpoint) (metrics train.Metrics, err error) {
	if err := run.Rewind(c); err != nil {
		return nil, err
	}
	log, err := run.Metrics()
	if len(log) > 0 {
		metrics = log[len(log)-1]
	}
	return metrics, err
}

// forkRun starts a run that has another's checkpoint, optimiser and log, and other settings.
func (s *session) forkRun(name, dir string, changes ...recipe.Override) (train.Metrics, error) {
	return s.throughRollbacks(dir, 1, func(t *training) (train.Metrics, error) {
		parent, from, err := openCheckpoint(name, false)
		if err := cmp.Or(err, whole.CheckUnused(dir)); err != nil {
			return nil, err
		}
		if t.settings, err = t.changedSettings(parent, from, changes, mayChangeOnForking, "a fork keeps its recipe and its adapter, though --model can start anew from any checkpoint"); err != nil {
			return nil, err
		}
		if from.Step >= t.settings.Steps {
			return nil, usageError{fmt.Errorf("%s has already taken %d steps: give a larger --steps", name, from.Step)}
		} else if t.hasSpent(parent, from) {
			return nil, usageError{fmt.Errorf("%s has spent its budget of %d sampled tokens: set a larger one", name, t.settings.TokenBudget)}
		}
		if err := t.readInputs(); err != nil {
			return nil, err
		}
		if t.manifest.Model.SHA256 != parent.Manifest.Model.SHA256 {
			return nil, fmt.Errorf("%s is not the model that %s started from", t.settings.Model, parent.Dir)
		}
		if err := t.checkSpace(dir, from.Step, 0); err != nil {
			return nil, err
		}
		if err := t.loadModel(from.Dir); err != nil {
			return nil, err
		}
		config, err := t.settings.YAML()
		if err := errors.Join(err, rundir.Pin(t.settings.Chat.Model)); err != nil {
			return nil, err
		}
		run, err := parent.Fork(dir, config, t.manifest, from)
		if err != nil {
			return nil, err
		}
		defer run.Close()
		note("Forked from %s after step %d.", parent.Dir, from.Step)
		return t.train(run, from)
	})
}
