package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/run"
	"github.com/forage/forage/train/run/local"
)

// observersOf shows the run in dir through a printer.
// It also has the process outlive its terminal. Writing to a pipe whose reader has gone would otherwise end it.
func observersOf(dir string, printer run.Observer) []run.Observer {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return []run.Observer{printer, {End: func(_ run.Progress, _ []train.Metrics, err error) {
		if err != nil {
			note("To go on from the last checkpoint: forage train --resume %s", dir)
		}
	}}}
}

// newTrainer prints all that the run in dir does.
func newTrainer(m *local.Machine, dir string) run.Trainer {
	return run.Trainer{Machine: m, Observers: observersOf(dir, run.Print(stderr))}
}
