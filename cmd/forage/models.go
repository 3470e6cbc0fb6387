package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model"
)

// openCheckpoint finds and verifies RUN, RUN@best or RUN@STEP.
func openCheckpoint(name string, modelOnly bool) (run *rundir.Run, c rundir.Checkpoint, err error) {
	dir, which, _ := rundir.Split(name)
	if run, err = rundir.Open(dir); err == nil {
		c, err = run.Find(which)
	}
	if err == nil {
		err = rundir.Verify(c.Dir, modelOnly)
	}
	if errors.Is(err, rundir.ErrDamaged) {
		err = fmt.Errorf("%w; name another as %s@STEP", err, dir)
	}
	return run, c, err
}

// checkpointOf turns the name of a run into that of a checkpoint, and leaves any other as it is.
func checkpointOf(name string) (string, error) {
	if _, _, isRun := rundir.Split(name); !isRun {
		return name, rundir.Verify(name, true)
	}
	_, c, err := openCheckpoint(name, true)
	return c.Dir, err
}

// find opens a hub name, a checkpoint's folder, or a checkpoint of a run.
func (s *session) find(name string) (*model.Checkpoint, error) {
	name, err := checkpointOf(name)
	if err != nil {
		return nil, err
	}
	find := model.Find
	if s.isDryRun {
		find = model.Preview
	}
	checkpoint, err := find(s.ctx, name, os.Stderr)
	if err == nil {
		s.atEnd(checkpoint.Close)
	}
	return checkpoint, err
}

// fingerprint is empty in a dry run, which writes no manifest.
func (s *session) fingerprint(checkpoint *model.Checkpoint) (string, error) {
	if s.isDryRun {
		return "", nil
	}
	return checkpoint.Fingerprint()
}

// load takes options from a plan, which has opened the device.
func (s *session) load(checkpoint *model.Checkpoint, o model.Options) (*model.Model, error) {
	loaded, err := model.Load(s.device, checkpoint, o)
	if err == nil {
		s.atEnd(loaded.Close)
	}
	return loaded, err
}
