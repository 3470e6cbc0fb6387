package fetch

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/forage/forage/internal/progress"
)

// Lock takes a lock shared between processes, and says so if it has to wait.
// The system releases it if the process dies.
func Lock(ctx context.Context, path string, log io.Writer) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(path, flock.SetPermissions(0o664))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fmt.Fprintf(log, "Waiting for another download to release %s\n", path)
		defer progress.Wait("Waiting for the other download").End()
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return func() { _ = lock.Unlock() }, nil
}
