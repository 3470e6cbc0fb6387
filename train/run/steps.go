package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"time"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/guard"
	"github.com/forage/forage/train/recipe"
)

// A training is a run whose models are loaded. It lasts until the run ends or is rolled back.
type training struct {
	Trainer
	settings recipe.Settings
	folder   *rundir.Run
	models   *Models
	guard    *guard.Guard
	pace     *pace
	bar      *progress.Stage

	progress   Progress
	metrics    train.Metrics // of the step whose weights the model has
	isUnsaved  bool          // those weights are sound, and in no checkpoint
	hasTrained bool
	hasSignal  bool
}

// errBudgetSpent ends a loop that has sampled its budget.
var errBudgetSpent = errors.New("the budget is spent")

func isBudgetSpent(s recipe.Settings, sampledTokens int64) bool {
	return s.TokenBudget > 0 && sampledTokens >= int64(s.TokenBudget)
}

// takeSteps trains after the steps that are done, and returns the last one's metrics.
func (t Trainer) takeSteps(ctx context.Context, folder *rundir.Run, done int, setup *Setup, models *Models) (train.Metrics, error) {
	past, err := readHistory(folder)
	if err != nil {
		return nil, err
	}
	if err := folder.SaveTokens(setup.Spellings); err != nil {
		return nil, err
	}
	for range past.rollbacks {
		models.Loop.LearningRate /= 2
	}
	if past.rollbacks > 0 {
		t.note("Rollbacks have lowered the learning rate from %v to %v.", setup.Settings.Optimizer.LearningRate, models.Loop.LearningRate)
	}
	logger := &logger{settings: setup.Settings, folder: folder, note: t.note, interrupted: ctx.Done()}
	defer logger.finish() // since a rollback calls no End
	observers := append([]Observer{t.logInto(folder, setup.Settings), logger.observer()}, t.Observers...)
	r := &training{
		Trainer:    Trainer{Machine: t.Machine, Observers: observers},
		settings:   setup.Settings,
		folder:     folder,
		models:     models,
		guard:      guardAfter(setup.Settings.Guard, past.log),
		pace:       newPace(time.Now(), past.sampledTokens),
		progress:   Progress{Step: done, Steps: setup.Settings.Steps, SampledTokens: past.sampledTokens, Rollbacks: past.rollbacks},
		hasTrained: done > 0,
	}
	r.observeBegin(r.progress, past.log)
	err = r.loop(ctx)
	if errors.Is(err, errRolledBack) {
		return nil, err
	}
	if err := r.end(err); err != nil {
		return nil, fmt.Errorf("%s: %w", folder.Dir, err)
	}
	return r.metrics, nil
}

func (r *training) loop(ctx context.Context) error {
	r.bar = progress.Start("Training", r.progress.Steps, "steps")
	r.bar.Resume(r.progress.Step)
	err := r.models.Loop.Run(ctx, r.progress.Step+1, func(step train.Step) error { return r.afterStep(ctx, step) })
	r.bar.End()
	switch {
	case errors.Is(err, errBudgetSpent):
		r.note("The budget of %d sampled tokens is spent, after %d steps.", r.settings.TokenBudget, r.progress.Step)
		return nil
	case errors.Is(err, lm.ErrNotFinite): // in sampling, so the weights themselves are bad
		r.isUnsaved = false
		return r.raiseNotFinite(err)
	}
	return err
}

// afterStep evaluates, logs, guards and saves a step, in that order.
func (r *training) afterStep(ctx context.Context, step train.Step) error {
	r.advance(step)
	evaluationErr := r.evaluateIfDue(ctx) // which does not keep the step from being logged and saved
	r.pace.mark(time.Now(), r.progress.SampledTokens)
	r.progress.TimeLeft = r.pace.timeLeft(r.settings, step.Number)
	r.bar.Done()
	r.bar.Expect(r.progress.TimeLeft)
	maps.DeleteFunc(step.Metrics, func(_ string, value float64) bool { return math.IsNaN(value) || math.IsInf(value, 0) })

	if err := r.observeStep(r.progress, step); err != nil {
		return err
	}
	for _, alarm := range r.guard.Watch(step.Metrics) {
		if err := r.raise(step.Number, alarm); err != nil {
			return err
		}
	}
	if evaluationErr != nil {
		r.note("Step %d has no held-out score, so it cannot be the best. forage eval can give it one.", step.Number)
		return evaluationErr
	}
	if r.isDue(r.settings.Save.Every) || r.progress.HeldOut != nil {
		if err := r.save(); err != nil {
			return err
		}
	}
	if isBudgetSpent(r.settings, r.progress.SampledTokens) {
		return errBudgetSpent
	}
	return nil
}

func (r *training) advance(step train.Step) {
	if r.models.EndStep != nil {
		r.models.EndStep(step.Metrics)
	}
	if _, isLogged := step.Metrics["sampled_tokens"]; !isLogged && step.SampledTokens > 0 {
		step.Metrics["sampled_tokens"] = float64(step.SampledTokens) // from which a resumed run counts its budget
	}
	r.progress.Step = step.Number
	r.progress.SampledTokens += step.SampledTokens
	r.progress.HeldOut = nil
	r.metrics = step.Metrics
	r.isUnsaved = true

	isAllSilent := step.SkippedGroups > 0 && step.Skipped == nil // which is reported as a lack of signal
	if step.Updates > 0 || isAllSilent || step.Number <= r.settings.Critic.HeadStart {
		r.hasTrained = true
	}
	if step.SignalGroups > 0 {
		r.hasSignal = true
	}
}

// isDue reports whether something that is done every so many steps, and at the end, is to be done now.
func (r *training) isDue(every int) bool {
	p := r.progress
	return p.Step%every == 0 || p.Step == p.Steps || isBudgetSpent(r.settings, p.SampledTokens)
}

func (r *training) save() error {
	r.isUnsaved = false // so that a save that fails is not tried again
	c := rundir.Checkpoint{Step: r.progress.Step, Metrics: r.metrics, Score: r.score()}
	return r.folder.Save(c, r.settings.Save.Keep, r.models.Save)
}

// end takes the loop's error, and returns the run's.
func (r *training) end(err error) error {
	if r.models.Finish != nil {
		note, finishErr := r.models.Finish()
		if note != "" {
			r.note("%s", note)
		}
		err = cmp.Or(err, finishErr)
	}
	if err != nil {
		r.saveWhatIsLeft()
	} else if !r.hasTrained {
		err = errors.New("no step had anything to train on, so the model is unchanged")
	}
	past, readErr := readHistory(r.folder)
	r.observeEnd(r.progress, past.log, err)
	if err != nil || readErr != nil {
		return cmp.Or(err, readErr)
	}
	return r.sumUp()
}

func (r *training) saveWhatIsLeft() {
	if !r.isUnsaved || r.models.Loop.IsMidStep() {
		return
	}
	r.note("Saving step %d.", r.progress.Step)
	if err := r.save(); err != nil {
		r.note("Step %d could not be saved: %v", r.progress.Step, err)
	}
}

func (r *training) sumUp() error {
	if _, isRewarded := r.metrics["reward"]; isRewarded && !r.hasSignal {
		r.note("ALARM: no group had any signal, so nothing was learned from rewards. Try a warm start, other questions or a denser reward.")
	}
	checkpoints, err := r.folder.Checkpoints()
	if best := rundir.Best(checkpoints); best.Step != r.progress.Step && best.Score != nil {
		r.note("The best checkpoint is that of step %d, with a score of %.3g: name it as %s@best", best.Step, *best.Score, r.folder.Dir)
	}
	return err
}
