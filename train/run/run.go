// Package run owns a run's life: its folder, checkpoints, guards, budget and held-out scores. docs/runs.md describes them.
//
// Trainer.Start has a Machine check the inputs and then load the models, which also builds the method's train.Loop. The real
// machine does the first in local/inputs.go, and the second in local/training.go. The loop then plays episodes and updates the
// model, and hands each step to afterStep in steps.go.
package run

import (
	"context"
	"errors"
	"fmt"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/internal/probe"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/internal/preflight"
)

// A Trainer starts, resumes and forks runs. Each of these returns the metrics of the run's last step.
// If its context ends, it saves the last whole step and returns an error.
type Trainer struct {
	Machine   Machine
	Observers []Observer
}

// Start trains from the beginning. The folder is made only once all else has proved sound.
func (t Trainer) Start(ctx context.Context, dir string, settings recipe.Settings) (train.Metrics, error) {
	metrics, err := t.start(ctx, dir, settings)
	return t.resumeRollbacks(ctx, dir, metrics, err)
}

// Resume goes on from a run's last sound checkpoint. It refuses changes that would alter what is trained.
func (t Trainer) Resume(ctx context.Context, dir string, changes ...recipe.Override) (train.Metrics, error) {
	metrics, err := t.resume(ctx, dir, changes)
	return t.resumeRollbacks(ctx, dir, metrics, err)
}

// StartOrResume resumes the run in dir if there is one, and otherwise starts it. So a job that is killed can be run again as it is.
func (t Trainer) StartOrResume(ctx context.Context, dir string, overrides ...recipe.Override) (train.Metrics, error) {
	if rundir.Is(dir) {
		return t.Resume(ctx, dir, overrides...)
	}
	settings, err := t.Machine.Settings(overrides...)
	if err != nil {
		return nil, err
	}
	return t.Start(ctx, dir, settings)
}

// Fork starts a run in dir that has another's weights, optimiser and log, and other settings.
// The other is named as RUN, RUN@best or RUN@STEP.
func (t Trainer) Fork(ctx context.Context, from, dir string, changes ...recipe.Override) (train.Metrics, error) {
	metrics, err := t.fork(ctx, from, dir, changes)
	return t.resumeRollbacks(ctx, dir, metrics, err)
}

// errRolledBack says that a guard has taken a run's folder back to a checkpoint.
var errRolledBack = errors.New("rolled back")

func (t Trainer) resumeRollbacks(ctx context.Context, dir string, metrics train.Metrics, err error) (train.Metrics, error) {
	for errors.Is(err, errRolledBack) {
		metrics, err = t.resume(ctx, dir, nil)
	}
	return metrics, err
}

func (t Trainer) start(ctx context.Context, dir string, settings recipe.Settings) (train.Metrics, error) {
	if err := preflight.CheckInputsNamed(settings); err != nil {
		return nil, err
	}
	if err := whole.CheckUnused(dir); err != nil {
		return nil, err
	}
	setup, err := t.open(ctx, settings)
	if err != nil {
		return nil, err
	}
	defer setup.Close()
	if setup.Unfit != nil {
		return nil, setup.Unfit
	}
	models, config, err := setup.load(ctx, dir, rundir.Checkpoint{}, 0)
	if err != nil {
		return nil, err
	}
	if err := pin(setup.Settings.Model, setup.Settings.Chat.Model, setup.Settings.Teacher.Model); err != nil {
		return nil, err
	}
	folder, err := rundir.Create(dir, config, setup.Manifest)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	return t.takeSteps(ctx, folder, 0, setup, models)
}

func (t Trainer) resume(ctx context.Context, dir string, changes []recipe.Override) (train.Metrics, error) {
	folder, err := rundir.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := folder.Lock(); err != nil {
		return nil, err
	}
	defer folder.Close()
	from, err := folder.LastSound(func(damage error) { t.note("%v. Going back to an earlier step.", damage) })
	if err != nil {
		return nil, err
	}
	changed, err := t.changeSettings(folder, from, changes, onResuming)
	if err != nil {
		return nil, err
	}
	if reason := whyFinished(changed.Settings, folder, from); reason != "" {
		t.note("%s %s.", dir, reason)
		return lastMetrics(folder, from)
	}

	setup, err := t.open(ctx, changed.Settings)
	if err != nil {
		return nil, err
	}
	defer setup.Close()
	if err := rundir.CheckSameInputs(folder.Manifest, setup.Manifest, probe.AreSame); err != nil {
		return nil, fmt.Errorf("%w%s", err, remedyForIndex(folder.Manifest, setup.Manifest))
	}
	if then := folder.Manifest.Index; then != nil && probe.GoesByName(then.SHA256, setup.Manifest.Index.SHA256) {
		t.note("It cannot be told whether %s still finds what it found when the run started.", then.Name)
	}
	existing, err := folder.Checkpoints()
	if err != nil {
		return nil, err
	}
	models, config, err := setup.load(ctx, dir, from, len(existing))
	if err != nil {
		return nil, err
	}
	if err := folder.Rewind(from); err != nil {
		return nil, err
	}
	if err := folder.SetConfig(config); err != nil {
		return nil, err
	}
	t.note("Resuming after step %d.", from.Step)
	if from.Step == 0 {
		t.note("The run has no checkpoint, so it starts again. Any steps that it had logged are kept in its folder abandoned.")
	}
	return t.takeSteps(ctx, folder, from.Step, setup, models)
}

func remedyForIndex(then, now Manifest) string {
	for _, key := range []string{"index", "eval.index"} {
		before, after := hashesUnder(key, then), hashesUnder(key, now)
		for i := range min(len(before), len(after)) {
			if !probe.AreSame(before[i], after[i]) {
				return probe.Remedy(before[i], after[i])
			}
		}
	}
	return ""
}

func (t Trainer) fork(ctx context.Context, name, dir string, changes []recipe.Override) (train.Metrics, error) {
	parent, from, err := rundir.OpenCheckpoint(name, false)
	if err != nil {
		return nil, err
	}
	if err := whole.CheckUnused(dir); err != nil {
		return nil, err
	}
	changed, err := t.changeSettings(parent, from, changes, onForking)
	if err != nil {
		return nil, err
	}
	if reason := whyFinished(changed.Settings, parent, from); reason != "" {
		return nil, usage.Errorf("%s %s", name, reason)
	}

	setup, err := t.open(ctx, changed.Settings)
	if err != nil {
		return nil, err
	}
	defer setup.Close()
	if setup.Manifest.Model.SHA256 != parent.Manifest.Model.SHA256 {
		return nil, fmt.Errorf("%s is not the model that %s started from: leave the setting model as it was",
			setup.Settings.Model, parent.Dir)
	}
	if err := checkFollowed(changed.followed, parent.Manifest, setup.Manifest); err != nil {
		return nil, err
	}
	if setup.Unfit != nil {
		return nil, setup.Unfit
	}
	models, config, err := setup.load(ctx, dir, from, 0)
	if err != nil {
		return nil, err
	}
	if err := pin(setup.Settings.Chat.Model, setup.Settings.Teacher.Model); err != nil {
		return nil, err
	}
	folder, err := parent.Fork(dir, config, setup.Manifest, from, changed.hasOwnRate)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	t.note("Forked from %s after step %d.", parent.Dir, from.Step)
	return t.takeSteps(ctx, folder, from.Step, setup, models)
}

// open shows the settings first, so that they are in view if an input is refused.
func (t Trainer) open(ctx context.Context, settings recipe.Settings) (*Setup, error) {
	defaults, _ := t.Machine.Settings(recipe.Set("recipe", settings.Recipe)) // which need not be valid on their own
	for _, o := range t.Observers {
		if o.Settings != nil {
			o.Settings(settings.Recipe, settings.Changes(defaults))
		}
	}
	return t.Machine.Open(ctx, settings)
}

// load loads the models if dir, which has some checkpoints already, has room for the others. It also returns the run's config.
func (s *Setup) load(ctx context.Context, dir string, from rundir.Checkpoint, existing int) (models *Models, config []byte, err error) {
	if err := preflight.CheckDisk(dir, preflight.CheckpointsAtOnce(s.Settings, from.Step, existing), s.CheckpointBytes); err != nil {
		return nil, nil, err
	}
	config, err = s.Settings.YAML()
	if err != nil {
		return nil, nil, err
	}
	models, err = s.Load(ctx, from.Dir)
	return models, config, err
}

// pin keeps other runs from removing those of their checkpoints that this one uses as models.
func pin(models ...string) error {
	for _, name := range models {
		if err := rundir.Pin(name); err != nil {
			return err
		}
	}
	return nil
}

// whyFinished is empty if the settings leave steps to take after a checkpoint.
func whyFinished(s recipe.Settings, folder *rundir.Run, c rundir.Checkpoint) string {
	log, _ := folder.Metrics() // training reads them again, and reports what is wrong
	switch {
	case c.Step >= s.Steps:
		return fmt.Sprintf("has already taken %d steps: give a larger --steps to go on", c.Step)
	case isBudgetSpent(s, sampledIn(log[:min(len(log), c.Step)])):
		return fmt.Sprintf("has spent its budget of %d sampled tokens: raise token_budget to go on", s.TokenBudget)
	}
	return ""
}

func lastMetrics(folder *rundir.Run, c rundir.Checkpoint) (train.Metrics, error) {
	if err := folder.Rewind(c); err != nil {
		return nil, err
	}
	log, err := folder.Metrics()
	if len(log) == 0 {
		return nil, err
	}
	return log[len(log)-1], err
}
