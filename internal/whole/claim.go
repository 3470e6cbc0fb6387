package whole

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// claim makes the work folder of dir, and keeps other writers out of it until release removes it.
// The system gives up the claim of a process that is killed.
func claim(work, dir string) (release func(), err error) {
	if err := os.MkdirAll(work, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(work, "lock"))
	isLocked, err := lock.TryLock()
	if err != nil && !errors.Is(err, errors.ErrUnsupported) { // as some cluster file systems answer
		return nil, err
	}
	if err == nil && (!isLocked || wasRemoved(lock)) {
		return nil, errors.Join(fmt.Errorf("%s is being written by another process: choose another folder", dir), lock.Close())
	}
	return func() {
		// Either failure leaves only a hidden folder.
		_ = os.RemoveAll(work)
		_ = lock.Close()
		_ = os.Remove(work) // which NFS keeps while a file in it is open
	}, nil
}

// wasRemoved reports that the lock's earlier holder finished between our opening its file and locking it.
func wasRemoved(lock *flock.Flock) bool {
	held, heldErr := lock.Stat()
	named, namedErr := os.Stat(lock.Path())
	return heldErr != nil || namedErr != nil || !os.SameFile(held, named)
}
