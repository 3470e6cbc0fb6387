package rundir

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/tensorboard"
	"github.com/forage/forage/internal/whole"
)

// AppendMetrics adds a step's line to the log, and to TensorBoard's.
func (r *Run) AppendMetrics(metrics map[string]float64) error {
	if err := appendLines(filepath.Join(r.Dir, metricsFile), metrics); err != nil {
		return err
	}
	return tensorboard.Append(filepath.Join(r.Dir, tensorboardDir), metrics)
}

// Metrics returns each step's line. One that is torn or damaged is left out.
func (r *Run) Metrics() ([]map[string]float64, error) {
	return readLines[map[string]float64](filepath.Join(r.Dir, metricsFile))
}

// rewindMetrics restores the checkpoint's own line if that was lost.
func (r *Run) rewindMetrics(to Checkpoint) error {
	all, err := r.Metrics()
	if err != nil {
		return err
	}
	var kept []map[string]float64
	for _, metrics := range all {
		if int(metrics["step"]) <= to.Step {
			kept = append(kept, metrics)
		}
	}
	if to.Metrics != nil && (kept == nil || int(kept[len(kept)-1]["step"]) != to.Step) {
		kept = append(kept, to.Metrics)
	}
	if err := records.Write(filepath.Join(r.Dir, metricsFile), kept); err != nil {
		return err
	}
	return tensorboard.Replace(filepath.Join(r.Dir, tensorboardDir), kept)
}

// AppendTasks adds to the run's question file. Each row must hold its "step".
func (r *Run) AppendTasks(rows []any) error {
	return appendLines(filepath.Join(r.Dir, tasksFile), rows...)
}

func (r *Run) rewindTasks(step int) error {
	path := filepath.Join(r.Dir, tasksFile)
	rows, err := readLines[json.RawMessage](path)
	if err != nil || !exists(path) {
		return err
	}
	var kept []byte
	for _, raw := range rows {
		var row struct{ Step int }
		if json.Unmarshal(raw, &row) != nil || row.Step <= step {
			kept = append(append(kept, raw...), '\n')
		}
	}
	return whole.Replace(path, kept)
}

// An Alarm is something that a guard saw. Alarms outlast the steps that they undo.
type Alarm struct {
	Step    int    `json:"step"`
	Name    string `json:"name"`
	Message string `json:"message"`
	// BackTo is the step to which the run was rolled back, if it was.
	BackTo *int `json:"back_to,omitempty"`
}

// AppendAlarm records an alarm. A rollback's also keeps a copy of the log that it is about to cut.
func (r *Run) AppendAlarm(a Alarm) error {
	if a.BackTo != nil {
		if err := r.copyAside(metricsFile, collapsedFile); err != nil {
			return err
		}
	}
	all, err := r.Alarms()
	if err != nil {
		return err
	}
	return records.Write(filepath.Join(r.Dir, alarmsFile), append(all, a))
}

// Alarms returns those that have been recorded.
func (r *Run) Alarms() ([]Alarm, error) { return readLines[Alarm](filepath.Join(r.Dir, alarmsFile)) }

func appendLines[T any](path string, rows ...T) error {
	lines, err := records.Encode(rows)
	if err != nil || len(rows) == 0 {
		return err
	}
	file, err := os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	_, err = file.Write(lines)
	return errors.Join(err, file.Close())
}

func readLines[T any](path string) (rows []T, err error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for line := range bytes.Lines(text) {
		var row T
		if bytes.HasSuffix(line, []byte("\n")) && json.Unmarshal(line, &row) == nil {
			rows = append(rows, row)
		}
	}
	return rows, err
}
