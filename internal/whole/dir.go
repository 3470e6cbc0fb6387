package whole

import (
	"os"
	"path/filepath"
)

// Dir has fill write into a folder beside dir, which then takes dir's name.
// If dir is already there it must be empty, and is kept: it may be a mount point, or
// someone's working folder. Then the entries appear one by one. A second writer of dir is refused.
func Dir(dir string, fill func(staging string) error) error {
	if err := CheckUnused(dir); err != nil {
		return err
	}
	dir = filepath.Clean(dir)
	isKept := exists(dir)
	work := stagingFor(dir)
	if isKept {
		work = filepath.Join(dir, partial)
	}
	release, err := claim(work, dir)
	if err != nil {
		return err
	}
	defer release()
	if err := CheckUnused(dir); err != nil { // another writer may just have finished
		return err
	}
	staging := filepath.Join(work, "new")
	if err := makeEmpty(staging); err != nil {
		return err
	}
	if err := fill(staging); err != nil {
		return err
	}
	if !isKept {
		return finishDir(staging, dir)
	}
	names, err := namesIn(staging)
	if err != nil {
		return err
	}
	return finishEach(staging, dir, names)
}

// Publish is the last step of Dir, for a caller that keeps a work folder of its own on dir's file system. It moves the named
// entries of work to dir. A new dir appears with all of them at once. One that exists gets them in the order given,
// so the last can mark it as complete, and Withdraw undoes a Publish that was killed before that.
func Publish(work, dir string, names []string) error {
	dir = filepath.Clean(dir)
	if exists(dir) {
		return finishEach(work, dir, names)
	}
	gathered := filepath.Join(work, partial)
	if err := makeEmpty(gathered); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	if err := moveEach(work, gathered, names); err != nil {
		return err
	}
	return finishDir(gathered, dir)
}

// Withdraw moves the named entries of dir back to work.
func Withdraw(work, dir string, names []string) error { return moveEach(dir, work, names) }

// Discard removes a folder. It hides it first, so that a kill leaves nothing under its name, and the rest to Sweep.
func Discard(dir string) error {
	hidden := stagingFor(filepath.Clean(dir))
	if err := os.RemoveAll(hidden); err != nil {
		return err
	}
	if err := os.Rename(dir, hidden); err != nil {
		return err
	}
	return os.RemoveAll(hidden)
}

func finishDir(staging, dir string) error {
	if err := Finish(staging, dir); err != nil {
		return err
	}
	return flush(filepath.Dir(dir))
}

// finishEach flushes all before it moves any, so that dir is incomplete only for a moment.
func finishEach(staging, dir string, names []string) error {
	for _, name := range names {
		if err := flushAll(filepath.Join(staging, name)); err != nil {
			return err
		}
	}
	return moveEach(staging, dir, names)
}

func moveEach(from, to string, names []string) error {
	for _, name := range names {
		if err := os.Rename(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

// makeEmpty makes a staging folder. What is there can only be left from a process that was killed.
func makeEmpty(staging string) error {
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	return os.MkdirAll(staging, 0o755)
}

func namesIn(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
