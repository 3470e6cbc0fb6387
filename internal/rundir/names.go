package rundir

import (
	"errors"
	"fmt"
)

// OpenCheckpoint finds RUN, RUN@best or RUN@STEP, and checks it as Verify does.
func OpenCheckpoint(name string, modelOnly bool) (*Run, Checkpoint, error) {
	dir, which, _ := Split(name)
	r, err := Open(dir)
	if err != nil {
		return nil, Checkpoint{}, err
	}
	c, err := r.Find(which)
	if err != nil {
		return nil, Checkpoint{}, err
	}
	err = Verify(c.Dir, modelOnly)
	if errors.Is(err, ErrDamaged) {
		err = fmt.Errorf("%w; name another as %s@STEP", err, dir)
	}
	return r, c, err
}

// ResolveModel turns the name of a run into the folder of its checkpoint, and leaves any other model's name as it is.
func ResolveModel(name string) (string, error) {
	if _, _, isRun := Split(name); !isRun {
		return name, Verify(name, true)
	}
	_, c, err := OpenCheckpoint(name, true)
	return c.Dir, err
}
