// Package whole writes files and folders that appear complete or not at all.
package whole

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// partial marks what is still being written.
const partial = ".partial"

// stagingFor returns a hidden name beside path.
func stagingFor(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+partial)
}

// Replace writes a file, over any that is there. Any number of goroutines and processes may write one path at once:
// each stages under a name of its own, and the last to finish wins.
func Replace(path string, contents []byte) error {
	if err := checkNoFolder(path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	staging := stagingFor(path + "." + rand.Text()[:10])
	defer os.Remove(staging)
	if err := os.WriteFile(staging, contents, 0o644); err != nil {
		return err
	}
	return Finish(staging, path)
}

// Finish flushes a file, link or folder that the caller has staged on path's file system, and renames it to path.
// It is for work that needs a staging name of its own, such as a download that a later process resumes.
func Finish(staged, path string) error {
	if err := flushAll(staged); err != nil {
		return err
	}
	return os.Rename(staged, path)
}

// Sweep removes what killed processes left unfinished for the paths in dir that start with a match of pattern,
// which is as for [fs.Glob]. The caller must know that nothing is writing to those paths.
func Sweep(dir, pattern string) error {
	folder, name := path.Split(pattern)
	leftovers, err := fs.Glob(os.DirFS(dir), folder+"."+name+"*"+partial)
	for _, leftover := range leftovers {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, leftover)))
	}
	return err
}

func flushAll(root string) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return flush(path)
	})
}

// flush makes a file or a folder outlast a loss of power.
func flush(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	err = file.Sync()
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) { // as some network file systems answer
		return nil
	}
	return err
}
