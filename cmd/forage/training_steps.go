package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/guard"
)

// A keeper follows a loop: it shows, logs, guards and saves each step.
type keeper struct {
	*training
	run     *rundir.Run
	bar     *progressbar.ProgressBar
	guard   *guard.Guard
	silence silenceHint
	pace    pace

	first, saved, rollbacks int
	last                    train.Metrics // of the step whose weights the model has
	totals                  map[string]float64
	ahead                   collected
	hasTrained, hasSignal   bool
	sampled                 float64 // tokens, in all the run's steps
}

// train takes the steps after a checkpoint, and returns the last one's metrics.
func (t *training) train(run *rundir.Run, from rundir.Checkpoint) (train.Metrics, error) {
	k := &keeper{
		training: t, run: run, bar: newBar("Training", t.settings.Steps-from.Step), guard: guard.New(t.settings.Guard),
		first: from.Step + 1, saved: from.Step, hasTrained: from.Step > 0, totals: map[string]float64{},
	}
	defer k.bar.Close()
	if err := k.recall(); err != nil {
		return nil, err
	}
	k.countAhead()
	k.pace.mark(time.Now(), k.sampled)
	err := t.loop.Run(t.ctx, k.first, k.afterStep)
	if errors.Is(err, errSpent) {
		err = nil
		k.note("The budget of %d sampled tokens is spent, after %d steps.", t.settings.TokenBudget, k.step())
	} else if errors.Is(err, lm.ErrNotFinite) { // in sampling, so the weights themselves are bad
		action := map[bool]string{true: guard.Rollback, false: guard.Stop}[t.settings.Guard.Action == guard.Rollback]
		k.saved, err = math.MaxInt, k.raise(max(k.step(), from.Step)+1, guard.Alarm{Name: "not_finite", Message: err.Error(), Action: action})
	}
	if errors.Is(err, errRolledBack) {
		return nil, err
	}
	if t.helpers.Chat != nil {
		k.note("%s: %s", t.helper.name, describeUsage(t.helpers.Chat.Usage()))
		err = cmp.Or(err, t.helpers.Chat.Check())
	}
	if err != nil {
		return nil, k.saveWhatIsLeft(err)
	}
	if !k.hasTrained {
		return nil, fmt.Errorf("%s: no step had anything to train on, so the model is unchanged", run.Dir)
	}
	return k.last, k.sumUp()
}

func (k *keeper) note(format string, args ...any) {
	_ = k.bar.Clear()
	note(format, args...)
}

func (k *keeper) step() int { return int(k.last["step"]) }

func (k *keeper) afterStep(step train.Step) error {
	s, m := k.settings, step.Metrics
	isAllSkipped := m["skipped_groups"] > 0 && m["silent_token_rate"] == 1 // which is a lack of signal, and reported as one
	k.hasTrained = k.hasTrained || m["updates"] > 0 || isAllSkipped || step.Number <= s.Critic.HeadStart
	k.hasSignal, k.last = k.hasSignal || m["signal_groups"] > 0, m
	k.isStale = k.servers != nil
	k.measure(m)
	k.sampled += sampledIn(m)
	isDue := func(every int) bool { return step.Number%every == 0 || step.Number == s.Steps || isSpent(s, k.sampled) }
	isEvaluated := k.heldOut != nil && isDue(cmp.Or(s.Eval.Every, s.Save.Every))
	var unevaluated error // which does not keep the step from being logged and saved
	if isEvaluated {
		if unevaluated = k.publish(k.ctx); unevaluated == nil {
			unevaluated = k.heldOut.score(k.ctx, *k.env, s, m)
		}
		k.measure(train.Metrics{})
	}
	k.pace.mark(time.Now(), k.sampled)
	if step.Number == k.first || step.Number%k.printEvery == 0 || isEvaluated {
		k.note("%s", stepLine(m, k.pace.secondsLeft(s, step.Number)))
	}
	if _ = k.bar.Add(1); step.Note != "" {
		k.note("step %3d  %s", step.Number, step.Note)
	}
	// The demo, which shows only some of its steps, is too short to need advice.
	if suggestion := k.silence.watch(m); suggestion != "" && k.printEvery == 1 {
		k.note("step %3d  %s", step.Number, suggestion)
	}
	if err := k.log(step); err != nil {
		return err
	}
	for _, alarm := range k.guard.Watch(m) {
		if err := k.raise(step.Number, alarm); err != nil {
			return err
		}
	}
	if unevaluated != nil {
		k.note("Step %d has no held-out score, so it cannot be the best. forage eval can give it one.", step.Number)
	}
	if unevaluated != nil || !isDue(s.Save.Every) && !isEvaluated {
		return unevaluated
	}
	if err := k.save(); err != nil || !isSpent(s, k.sampled) {
		return err
	}
	return errSpent
}

// save scores the checkpoint by held-out exact match or, with no such data, by the reward of the last steps.
func (k *keeper) save() error {
	score, isScored := k.last["eval/em"]
	if k.heldOut == nil {
		score, isScored = k.guard.Mean("reward")
	}
	c := rundir.Checkpoint{Step: k.step(), Metrics: k.last}
	if k.saved = c.Step; isScored {
		c.Score = &score
	}
	return k.run.Save(c, k.settings.Save.Keep, k.model.Save)
}

func (k *keeper) saveWhatIsLeft(cause error) error {
	if k.step() > k.saved && !k.loop.IsMidStep() {
		k.note("Saving step %d.", k.step())
		if err := k.save(); err != nil {
			k.note("It could not be saved: %v", err)
		}
	}
	k.note("To go on from the last checkpoint: forage train --resume %s", k.run.Dir)
	return fmt.Errorf("%s: %w", k.run.Dir, cause)
}

func (k *keeper) sumUp() error {
	log, err := k.run.Metrics()
	k.note("%s", curves(log))
	if _, isRewarded := k.last["reward"]; isRewarded && !k.hasSignal {
		k.note("ALARM: no group had any signal, so nothing was learned from rewards. Try a warm start, other questions or a denser reward.")
	}
	list, listing := k.run.Checkpoints()
	if best := rundir.Best(list); best.Step != k.step() && best.Score != nil {
		k.note("The best checkpoint is that of step %d, with %.3g: name it as %s@best", best.Step, *best.Score, k.run.Dir)
	}
	return errors.Join(err, listing)
}
