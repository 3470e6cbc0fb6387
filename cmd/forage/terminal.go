package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/schollz/progressbar/v3"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/run"
	"github.com/forage/forage/train/run/local"
)

// A terminal shows a run: its lines, and under them a bar of its steps.
type terminal struct {
	bar *progressbar.ProgressBar // nil until the run begins
}

// newTerminal also has the process outlive its terminal. Writing to a pipe whose reader has gone would otherwise end it.
func newTerminal() *terminal {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return &terminal{}
}

func (t *terminal) Write(line []byte) (int, error) {
	if t.bar != nil {
		_ = t.bar.Clear()
	}
	return os.Stderr.Write(line)
}

// observersOf shows the run in dir through a printer.
func (t *terminal) observersOf(dir string, printer run.Observer) []run.Observer {
	return []run.Observer{printer, {
		Begin: func(p run.Progress, _ []train.Metrics) { t.bar = newBar("Training", p.Steps-p.Step) },
		Step: func(run.Progress, train.Step) error {
			_ = t.bar.Add(1)
			return nil
		},
		End: func(_ run.Progress, _ []train.Metrics, err error) {
			_ = t.bar.Close()
			if err != nil {
				note("To go on from the last checkpoint: forage train --resume %s", dir)
			}
		},
	}}
}

// newTrainer prints all that the run in dir does.
func newTrainer(m *local.Machine, dir string) run.Trainer {
	t := newTerminal()
	return run.Trainer{Machine: m, Observers: t.observersOf(dir, run.Print(t))}
}
