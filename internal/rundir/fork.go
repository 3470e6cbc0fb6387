package rundir

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/forage/forage/internal/records"
)

// Fork is Create for a run that has this one's checkpoint, and its log and tasks until then.
// It has its rollbacks too, which lower the learning rate, unless it has a rate of its own.
func (r *Run) Fork(dir string, config []byte, manifest Manifest, from Checkpoint, hasOwnRate bool) (*Run, error) {
	return create(dir, config, manifest, func(fork *Run) error { return fork.inherit(r, from, hasOwnRate) })
}

func (r *Run) inherit(parent *Run, from Checkpoint, hasOwnRate bool) error {
	for _, name := range []string{metricsFile, tasksFile} {
		if err := copyIfPresent(filepath.Join(parent.Dir, name), filepath.Join(r.Dir, name)); err != nil {
			return err
		}
	}
	alarms, err := parent.Alarms()
	if err != nil {
		return err
	}
	alarms = slices.DeleteFunc(alarms, func(a Alarm) bool {
		return *cmp.Or(a.BackTo, &a.Step) >= from.Step || a.BackTo != nil && hasOwnRate
	})
	if err := records.Write(filepath.Join(r.Dir, alarmsFile), alarms); err != nil {
		return err
	}
	from.Score = nil // which other settings may measure otherwise
	if err := r.Save(from, 1, from.shareWith); err != nil {
		return err
	}
	return r.rewindLogs(from)
}

func copyIfPresent(from, to string) error {
	text, err := os.ReadFile(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return os.WriteFile(to, text, 0o644)
}

// shareWith links a checkpoint's files, which never change, into dir, or copies them to another file system.
func (c Checkpoint) shareWith(dir string) error {
	if linkAll(c.Dir, dir) != nil {
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		if err := os.CopyFS(dir, os.DirFS(c.Dir)); err != nil {
			return err
		}
	}
	for _, own := range []string{recordFile, settingsFile, pinFile} {
		if err := os.RemoveAll(filepath.Join(dir, own)); err != nil {
			return err
		}
	}
	return nil
}

func linkAll(from, to string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.MkdirAll(filepath.Join(to, name), 0o755)
		}
		return os.Link(filepath.Join(from, name), filepath.Join(to, name))
	})
}
