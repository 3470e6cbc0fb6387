package run

import (
	"fmt"
	"time"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
)

// Progress says how far a run has come.
type Progress struct {
	Step          int   // the last that is done
	Steps         int   // in all
	SampledTokens int64 // in all its steps, which token_budget limits
	Rollbacks     int
	TimeLeft      time.Duration // at the pace of the last steps
	HeldOut       *eval.Result  // the score after this step, if it was evaluated
}

// An Observer prints or logs what a run does. Any of its functions may be nil. No two are called at once.
type Observer struct {
	// Settings is given those that differ from the method's defaults, before any input is read.
	Settings func(method string, changes []recipe.Change)
	// Begin is called once the models are loaded, and again after each rollback. The log holds the steps that are done.
	Begin func(p Progress, log []train.Metrics)
	// Step is called after each step, before the guards see it and it is saved. An error ends the run.
	Step func(Progress, train.Step) error
	// Note is given a sentence for the user, such as a guard's alarm.
	Note func(text string)
	// End follows the last Begin. The log holds all the run's steps, and err is nil unless it failed or was interrupted.
	End func(p Progress, log []train.Metrics, err error)
}

func (t Trainer) note(format string, args ...any) {
	for _, o := range t.Observers {
		if o.Note != nil {
			o.Note(fmt.Sprintf(format, args...))
		}
	}
}

func (t Trainer) observeBegin(p Progress, log []train.Metrics) {
	for _, o := range t.Observers {
		if o.Begin != nil {
			o.Begin(p, log)
		}
	}
}

func (t Trainer) observeStep(p Progress, step train.Step) error {
	for _, o := range t.Observers {
		if o.Step == nil {
			continue
		}
		if err := o.Step(p, step); err != nil {
			return err
		}
	}
	return nil
}

func (t Trainer) observeEnd(p Progress, log []train.Metrics, err error) {
	for _, o := range t.Observers {
		if o.End != nil {
			o.End(p, log, err)
		}
	}
}
