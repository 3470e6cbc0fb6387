package rundir

import (
	"errors"
	"fmt"
	"io/fs"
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
	list = slices.DeleteFunc(list, Checkpoint.isDamaged)
	if len(list) > 0 {
		upTo = max(upTo, list[0].Step)
		candidates := slices.DeleteFunc(slices.Clone(list), func(c Checkpoint) bool { return c.Step > upTo })
		to = Best(candidates)
	}
	return to, errors.Join(err, r.checkNonePinnedAfter(to, list))
}

func (r *Run) checkNonePinnedAfter(to Checkpoint, list []Checkpoint) error {
	for _, c := range list {
		if c.Step > to.Step && c.isPinned() {
			return fmt.Errorf("going back would remove %s, and another run starts from it: continue with --fork %s@%d instead",
				c.Dir, r.Dir, to.Step)
		}
	}
	return nil
}

// sweep removes what a process that was killed left half written. It names the run's own files,
// since another command may be writing its output into this folder.
func (r *Run) sweep() (err error) {
	for _, pattern := range []string{"*/step-", configFile, metricsFile, tasksFile, alarmsFile, tokensFile} {
		err = errors.Join(err, whole.Sweep(r.Dir, pattern))
	}
	return err
}

// Rewind takes the run back to a checkpoint, since the later steps are about to be taken again.
// A later checkpoint that is damaged is set aside, in case it can be mended. So are the logs and episodes
// of the later steps, if such a checkpoint is among them or the run returns to its start.
func (r *Run) Rewind(to Checkpoint) error {
	list, err := r.Checkpoints()
	if err != nil {
		return err
	}
	if err := r.checkNonePinnedAfter(to, list); err != nil {
		return err
	}
	later := slices.DeleteFunc(list, func(c Checkpoint) bool { return c.Step <= to.Step })
	removeRollouts := os.Remove
	if to.Step == 0 || slices.ContainsFunc(later, Checkpoint.isDamaged) {
		removeRollouts = r.setAside
		if err := errors.Join(r.copyAside(metricsFile, metricsFile), r.copyAside(tasksFile, tasksFile)); err != nil {
			return err
		}
	}
	if err := r.rewindRollouts(to.Step, removeRollouts); err != nil {
		return err
	}
	if err := r.removeCheckpoints(later); err != nil {
		return err
	}
	return r.rewindLogs(to)
}

func (c Checkpoint) isDamaged() bool { return Verify(c.Dir, false) != nil }

func (r *Run) removeCheckpoints(list []Checkpoint) error {
	for _, c := range slices.Backward(list) {
		remove := whole.Discard
		if c.isDamaged() {
			remove = r.setAside
		}
		if err := remove(c.Dir); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) rewindRollouts(step int, remove func(path string) error) error {
	steps, err := r.RolloutSteps()
	for _, later := range steps {
		if later > step {
			err = errors.Join(err, remove(r.rolloutsFile(later)))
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

func (r *Run) asidePath(name string) string {
	return filepath.Join(r.Dir, abandonedDir, fmt.Sprint(time.Now().UnixMilli(), "-", name))
}

func (r *Run) setAside(path string) error {
	aside := r.asidePath(filepath.Base(path))
	if err := os.MkdirAll(filepath.Dir(aside), 0o755); err != nil {
		return err
	}
	return os.Rename(path, aside)
}

// copyAside keeps a copy of one of the run's logs, unless that holds nothing.
func (r *Run) copyAside(log, name string) error {
	text, err := os.ReadFile(filepath.Join(r.Dir, log))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil || len(text) == 0 {
		return err
	}
	return whole.Replace(r.asidePath(name), text)
}
