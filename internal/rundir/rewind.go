package rundir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/forage/forage/internal/whole"
)

// FallBack chooses where to undo a collapse: at the best sound checkpoint up to a step, or else at the
// oldest, or with none at the start. It refuses to undo one that another run starts from.
func (r *Run) FallBack(upTo int) (to Checkpoint, err error) {
	list, err := r.Checkpoints()
	list = slices.DeleteFunc(list, func(c Checkpoint) bool { return Verify(c.Dir, false) != nil })
	if len(list) > 0 {
		upTo = max(upTo, list[0].Step)
		candidates := slices.DeleteFunc(slices.Clone(list), func(c Checkpoint) bool { return c.Step > upTo })
		to = Best(candidates)
	}
	for _, c := range list {
		if c.Step > to.Step && c.isPinned() {
			return to, fmt.Errorf("a rollback would remove %s, and another run starts from it: continue with --fork %s@%d instead",
				c.Dir, r.Dir, to.Step)
		}
	}
	return to, err
}

// sweep removes what a process that was killed left half written. It names the run's own files,
// since another command may be writing its output into this folder.
func (r *Run) sweep() (err error) {
	for _, pattern := range []string{"*/step-", configFile, metricsFile, collapsedFile, tasksFile, alarmsFile, tokensFile} {
		err = errors.Join(err, whole.Sweep(r.Dir, pattern))
	}
	return err
}

// Rewind takes the run back to a checkpoint, since the later steps are about to be taken again.
// A later checkpoint that is damaged is set aside, in case it can be mended.
func (r *Run) Rewind(to Checkpoint) error {
	if err := r.rewindCheckpoints(to.Step); err != nil {
		return err
	}
	if err := r.rewindRollouts(to.Step); err != nil {
		return err
	}
	return r.rewindLogs(to)
}

func (r *Run) rewindCheckpoints(step int) error {
	list, err := r.Checkpoints()
	if err != nil {
		return err
	}
	for _, c := range slices.Backward(list) {
		if c.Step <= step {
			break
		}
		if Verify(c.Dir, false) == nil {
			err = whole.Discard(c.Dir)
		} else {
			err = r.setAside(c.Dir)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) rewindRollouts(step int) error {
	steps, err := r.RolloutSteps()
	for _, later := range steps {
		if later > step {
			err = errors.Join(err, os.Remove(r.rolloutsFile(later)))
		}
	}
	return err
}

func (r *Run) rewindLogs(to Checkpoint) error {
	if err := r.rewindTasks(to.Step); err != nil {
		return err
	}
	return r.rewindMetrics(to)
}

func (r *Run) setAside(path string) error {
	dir := filepath.Join(r.Dir, abandonedDir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	name := fmt.Sprint(time.Now().UnixMilli(), "-", filepath.Base(path))
	return os.Rename(path, filepath.Join(dir, name))
}
