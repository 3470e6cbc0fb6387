package rundir

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/records"
)

// AppendTasks adds to the run's question file. Each row must hold its "step".
func (r *Run) AppendTasks(rows []any) error {
	lines, err := records.Encode(rows)
	if err != nil || len(rows) == 0 {
		return err
	}
	file, err := os.OpenFile(filepath.Join(r.Dir, tasksFile), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

// rewindTasks drops the rows of later steps, and a last one that was torn.
func (r *Run) rewindTasks(step int) error {
	path := filepath.Join(r.Dir, tasksFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	kept := 0
	for line := range bytes.Lines(text) {
		var row struct{ Step int }
		if !bytes.HasSuffix(line, []byte("\n")) || json.Unmarshal(line, &row) == nil && row.Step > step {
			break
		}
		kept += len(line)
	}
	return os.Truncate(path, int64(kept))
}
