package run

import (
	"errors"
	"fmt"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/guard"
)

// guardAfter returns a guard that has seen a run's log, and may raise again the alarms that still hold.
func guardAfter(s guard.Settings, log []train.Metrics) *guard.Guard {
	g := guard.New(s)
	for _, metrics := range log {
		g.Watch(metrics)
	}
	g.Rearm()
	return g
}

// raiseNotFinite is for weights that cannot be sampled, of which a warning would not be enough.
func (r *training) raiseNotFinite(cause error) error {
	action := guard.Stop
	if r.settings.Guard.Action == guard.Rollback {
		action = guard.Rollback
	}
	return r.raise(r.progress.Step+1, guard.Alarm{Name: "not_finite", Message: cause.Error(), Action: action})
}

// raise records an alarm and acts on it. It returns an error unless the alarm is only a warning.
func (r *training) raise(step int, alarm guard.Alarm) error {
	r.note("step %3d  ALARM: %s", step, alarm.Message)
	record := rundir.Alarm{Step: step, Name: alarm.Name, Message: alarm.Message}
	switch {
	case alarm.Action == guard.Warn:
		return r.folder.AppendAlarm(record)
	case alarm.Action == guard.Stop || r.progress.Rollbacks >= r.settings.Guard.Rollbacks:
		stopped := fmt.Errorf("a guard stopped the run at step %d, after %d rollbacks: %s", step, r.progress.Rollbacks, alarm.Message)
		return errors.Join(r.folder.AppendAlarm(record), stopped)
	}
	return r.rollBack(record)
}

func (r *training) rollBack(record rundir.Alarm) error {
	to, err := r.folder.FallBack(record.Step - r.settings.Guard.Window) // a later checkpoint may already be on its way down
	if err != nil {
		return errors.Join(r.folder.AppendAlarm(record), err)
	}
	record.BackTo = &to.Step
	if err := r.folder.AppendAlarm(record); err != nil {
		return err
	}
	r.note("Rolling back to step %d, to go on at half the learning rate.", to.Step)
	if err := r.folder.Rewind(to); err != nil {
		return err
	}
	return errRolledBack
}
