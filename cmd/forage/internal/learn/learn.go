// Package learn takes a folder of documents to a trained agent. Each of its stages is a command of forage, which it prints and then
// runs, so that a user can repeat or vary any one by hand. docs/learn.md describes them.
package learn

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

// A Job is one call of forage learn.
type Job struct {
	Machine   *local.Machine // whose devices it never opens, since each stage needs all their memory
	Documents []string
	Dir       string
	Settings  []recipe.Override // the user's
	Hours     float64           // that training may take; 0 chooses them
	WarmSteps int               // 0 chooses them
	Device    string            // as --device and --devices, if they were given
	Devices   int

	// Forage runs a command. Its standard error is the job's own.
	Forage func(ctx context.Context, stdout io.Writer, args ...string) error
	Log    io.Writer
}

func (j Job) path(name string) string { return filepath.Join(j.Dir, name) }

func (j Job) has(name string) bool {
	_, err := os.Stat(j.path(name))
	return err == nil
}

func (j Job) note(format string, args ...any) {
	_, _ = fmt.Fprintln(j.Log, display.Printable(fmt.Sprintf(format, args...)))
}

// Run goes on from whatever the folder holds.
func (j Job) Run(ctx context.Context) (Outcome, error) {
	f, err := j.open(ctx)
	if err != nil {
		return Outcome{}, err
	}
	defer f.close()
	f.announce()
	for i, s := range stages {
		f.note("\n[%d/%d] %s", i+1, len(stages), s.title)
		if f.isDone(s.name) {
			f.note("That was done before.")
			continue
		}
		err := s.run(f, ctx)
		if err == nil && s.name != scoring {
			err = f.markDone(s.name)
		}
		if err != nil {
			return Outcome{}, err
		}
	}
	return f.outcome()
}
