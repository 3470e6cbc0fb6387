package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/train/guard"
)

// recall brings the guard, the hint and the learning rate to where the run's folder says that they were.
func (k *keeper) recall() error {
	log, err := k.run.Metrics()
	for _, metrics := range log {
		k.guard.Watch(metrics)
		k.silence.watch(metrics)
	}
	k.guard.Rearm()
	k.sampled = sampledIn(log...)
	alarms, reading := k.run.Alarms()
	for _, alarm := range alarms {
		if alarm.BackTo != nil {
			k.rollbacks, k.loop.LearningRate = k.rollbacks+1, k.loop.LearningRate/2
		}
	}
	tokenizer := k.checkpoint.Tokenizer
	spellings := make([][]byte, tokenizer.Size())
	for id := range spellings {
		spellings[id] = tokenizer.Spelling(int32(id))
	}
	return errors.Join(err, reading, k.run.SaveTokens(spellings))
}

// raise returns an error unless the alarm is only a warning.
func (k *keeper) raise(step int, alarm guard.Alarm) error {
	k.note("step %3d  ALARM: %s", step, alarm.Message)
	record := rundir.Alarm{Step: step, Name: alarm.Name, Message: alarm.Message}
	if alarm.Action == guard.Warn {
		return k.run.AppendAlarm(record)
	}
	if alarm.Action == guard.Stop || k.rollbacks >= k.settings.Guard.Rollbacks {
		return errors.Join(k.run.AppendAlarm(record), fmt.Errorf("a guard stopped the run at step %d, after %d rollbacks: %s", step, k.rollbacks, alarm.Message))
	}
	to, err := k.run.FallBack(step - k.settings.Guard.Window) // a later one may already be on its way down
	if err != nil {
		return errors.Join(k.run.AppendAlarm(record), err)
	}
	record.BackTo = &to.Step
	if err := k.run.AppendAlarm(record); err != nil {
		return err
	}
	k.note("Rolling back to step %d, to go on at half the learning rate.", to.Step)
	return cmp.Or(k.run.Rewind(to), errRolledBack)
}
