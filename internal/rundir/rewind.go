package rundir

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/whole"
)

// FallBack chooses where to undo a collapse: at the best sound checkpoint up to a step, or else at the
// oldest, or with none at the start. It refuses to undo one that another run starts from.
func (r *Run) FallBack(upTo int) (to Checkpoint, err error) {
	list, err := r.Checkpoints()
	list = slices.DeleteFunc(list, func(c Checkpoint) bool { return Verify(c.Dir, false) != nil })
	if len(list) > 0 {
		to = Best(slices.DeleteFunc(slices.Clone(list), func(c Checkpoint) bool { return c.Step > max(upTo, list[0].Step) }))
	}
	for _, c := range list {
		if c.Step > to.Step && c.isPinned() {
			return to, fmt.Errorf("%s cannot be undone, since another run starts from it: fork from step %d instead", c.Dir, to.Step)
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
	list, err := r.Checkpoints()
	for _, c := range slices.Backward(list) {
		if c.Step > to.Step && Verify(c.Dir, false) != nil {
			err = errors.Join(err, r.setAside(c.Dir))
		} else if c.Step > to.Step {
			err = errors.Join(err, whole.Discard(c.Dir))
		}
	}
	steps, listing := stepsWith(r.rolloutsFile)
	for _, later := range steps {
		if later > to.Step {
			err = errors.Join(err, os.Remove(r.rolloutsFile(later)))
		}
	}
	return errors.Join(err, listing, r.rewindTasks(to.Step), r.rewindMetrics(to))
}

func (r *Run) setAside(path string) error {
	dir := filepath.Join(r.Dir, abandonedDir)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return os.Rename(path, filepath.Join(dir, fmt.Sprint(time.Now().UnixMilli(), "-", filepath.Base(path))))
}

// Fork is Create for a run that has this one's checkpoint, and its log and tasks until then.
func (r *Run) Fork(dir string, config []byte, manifest Manifest, from Checkpoint) (*Run, error) {
	return create(dir, config, manifest, func(fork *Run) error {
		for _, name := range []string{metricsFile, tasksFile} {
			text, err := os.ReadFile(filepath.Join(r.Dir, name))
			if err == nil {
				err = os.WriteFile(filepath.Join(fork.Dir, name), text, 0o644)
			}
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		alarms, err := r.Alarms() // whose rollbacks have lowered the learning rate
		alarms = slices.DeleteFunc(alarms, func(a Alarm) bool { return *cmp.Or(a.BackTo, &a.Step) >= from.Step })
		if err := errors.Join(err, records.Write(filepath.Join(fork.Dir, alarmsFile), alarms)); err != nil {
			return err
		}
		from.Score = nil // which other settings may measure otherwise
		return errors.Join(fork.Save(from, 1, func(to string) error { return linkAll(from.Dir, to) }), fork.rewindTasks(from.Step), fork.rewindMetrics(from))
	})
}

// linkAll shares a checkpoint's files, which never change, or copies them to another file system.
func linkAll(from, to string) error {
	err := fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, os.MkdirAll(filepath.Join(to, name), 0o755))
		}
		return os.Link(filepath.Join(from, name), filepath.Join(to, name))
	})
	if err != nil {
		err = errors.Join(os.RemoveAll(to), os.CopyFS(to, os.DirFS(from)))
	}
	for _, own := range []string{recordFile, settingsFile, pinFile} {
		err = errors.Join(err, os.RemoveAll(filepath.Join(to, own)))
	}
	return err
}
