package bm25

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/forage/forage/internal/whole"
)

// A staging folder holds an unfinished index. Its name follows from the index's, so a later build finds it.
type staging struct {
	dir, target string
	lock        *flock.Flock
}

func stage(target string) (*staging, error) {
	if target == "" {
		return nil, errors.New("the index's path is empty: name a new or empty folder for it")
	}
	absolute, err := filepath.Abs(target)
	if err != nil {
		return nil, err
	}
	// Renaming is atomic only within one file system, so stay close to the target.
	name := fmt.Sprintf(".unfinished-index-%.4x", sha256.Sum256([]byte(absolute)))
	s := &staging{dir: filepath.Join(nearestExisting(target), name), target: filepath.Clean(target)}
	s.undoKilledPublish()
	if err := s.checkVacant(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(s.dir, 0o755); err != nil {
		return nil, fmt.Errorf("cannot write an index to %s: %w", target, err)
	}
	s.lock = flock.New(filepath.Join(s.dir, "lock"))
	isOurs, err := s.lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !isOurs {
		return nil, fmt.Errorf("another index is being built for %s: wait for it, or choose another folder", target)
	}
	return s, nil
}

// undoKilledPublish takes back the files of a build that was killed as it moved them out, and so still has its manifest.
func (s *staging) undoKilledPublish() {
	if !s.holds(manifestFile) {
		return
	}
	names, _ := fs.Glob(os.DirFS(s.target), "*") // the pattern is valid
	moved := slices.DeleteFunc(names, func(name string) bool { return !isDataFile(name) })
	_ = whole.Withdraw(s.dir, s.target, moved) // checkVacant names any that stays
}

func isDataFile(name string) bool {
	isSegment := strings.HasPrefix(name, "documents-") && strings.HasSuffix(name, ".zap")
	return isSegment || name == postingsFile || name == dictionaryFile
}

func (s *staging) holds(name string) bool {
	_, err := os.Stat(filepath.Join(s.dir, name))
	return err == nil
}

func (s *staging) checkVacant() error {
	entries, err := os.ReadDir(s.target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("cannot write an index to %s: %w", s.target, err)
	}
	for _, entry := range entries {
		if entry.Name() != filepath.Base(s.dir) {
			return fmt.Errorf("%s is not empty (it holds %s): choose a new or empty folder", s.target, entry.Name())
		}
	}
	return nil
}

// nearestExisting returns path, or its nearest ancestor that exists.
func nearestExisting(path string) string {
	for path = filepath.Clean(path); path != filepath.Dir(path); path = filepath.Dir(path) {
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return path
}

// publish moves the index to the target. The manifest goes last: until then there is no index.
func (s *staging) publish(m manifest) error {
	if err := s.checkVacant(); err != nil {
		return err
	}
	if err := writeJSON(filepath.Join(s.dir, manifestFile), m); err != nil {
		return err
	}
	var names []string
	for _, p := range m.Parts {
		names = append(names, p.Name)
	}
	names = append(names, dictionaryFile, postingsFile, manifestFile)
	return whole.Publish(s.dir, s.target, names)
}

// leave removes the folder, unless a failed build has finished enough to be worth resuming.
func (s *staging) leave(failure error) error {
	defer s.lock.Close()
	if failure != nil && s.holds(receiptFile(1)) {
		return fmt.Errorf("%w (the work so far is kept in %s, for the next build of this index)", failure, s.dir)
	}
	return errors.Join(failure, os.RemoveAll(s.dir))
}
