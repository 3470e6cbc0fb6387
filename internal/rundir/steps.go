package rundir

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/whole"
)

const stepName = "step-%06d"

func (r *Run) checkpointDir(step int) string {
	return filepath.Join(r.Dir, checkpointsDir, fmt.Sprintf(stepName, step))
}

func (r *Run) rolloutsFile(step int) string {
	return filepath.Join(r.Dir, rolloutsDir, fmt.Sprintf(stepName, step)+".jsonl.gz")
}

// stepsWith lists, in order, the steps whose path exists. Entries of other names, such as
// a user's copies, are not the run's.
func stepsWith(path func(step int) string) (steps []int, err error) {
	entries, err := os.ReadDir(filepath.Dir(path(0)))
	if errors.Is(err, os.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		var step int
		if _, err := fmt.Sscanf(entry.Name(), "step-%d", &step); err == nil && entry.Name() == filepath.Base(path(step)) {
			steps = append(steps, step)
		}
	}
	slices.Sort(steps)
	return steps, err
}

// Latest returns the last checkpoint's step and folder, or 0 and "" if there is none.
func (r *Run) Latest() (step int, dir string, err error) {
	steps, err := stepsWith(r.checkpointDir)
	if len(steps) == 0 {
		return 0, "", err
	}
	step = steps[len(steps)-1]
	return step, r.checkpointDir(step), err
}

// SaveCheckpoint has write fill a step's folder, which appears only when it is whole.
// Then it removes all but the last keep, and those that are pinned.
func (r *Run) SaveCheckpoint(step, keep int, write func(dir string) error) error {
	if err := whole.Dir(r.checkpointDir(step), write); err != nil {
		return err
	}
	steps, err := stepsWith(r.checkpointDir)
	for _, old := range steps[:max(len(steps)-keep, 0)] {
		if _, absent := os.Stat(filepath.Join(r.checkpointDir(old), pinFile)); absent != nil {
			err = errors.Join(err, os.RemoveAll(r.checkpointDir(old)))
		}
	}
	return err
}

const pinFile = "PINNED"

// Pin keeps a run from ever removing a checkpoint that another run starts from. It does
// nothing to a model that is no run's checkpoint, or that this user cannot write to.
func Pin(checkpoint string) error {
	if filepath.Base(filepath.Dir(checkpoint)) != checkpointsDir || !Is(filepath.Dir(filepath.Dir(checkpoint))) {
		return nil
	}
	err := os.WriteFile(filepath.Join(checkpoint, pinFile), []byte("Another run starts from this checkpoint, and needs it.\n"), 0o644)
	if errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil
	}
	return err
}

// SaveRollouts writes a step's episodes, a line each.
func (r *Run) SaveRollouts(step int, episodes []any) error {
	lines, err := records.Encode(episodes)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&text, gzip.BestSpeed) // the level is valid
	_, err = compressor.Write(lines)
	if err := errors.Join(err, compressor.Close()); err != nil {
		return err
	}
	return whole.Replace(r.rolloutsFile(step), text.Bytes())
}

// AppendMetrics adds a step's line to the log.
func (r *Run) AppendMetrics(metrics map[string]float64) error {
	file, err := os.OpenFile(filepath.Join(r.Dir, metricsFile), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(metrics), file.Close())
}

// Rewind drops what was logged after a step, since those steps are about to be taken
// again, and returns that step's metrics.
func (r *Run) Rewind(step int) (metrics map[string]float64, err error) {
	path := filepath.Join(r.Dir, metricsFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	kept := 0
	for line := range bytes.Lines(text) {
		var logged map[string]float64
		if json.Unmarshal(line, &logged) != nil || !bytes.HasSuffix(line, []byte("\n")) || int(logged["step"]) > step {
			break
		}
		kept, metrics = kept+len(line), logged
	}
	if int(metrics["step"]) != step {
		return nil, fmt.Errorf("%s:%d: the log is damaged before the checkpoint of step %d", path, int(metrics["step"])+1, step)
	}
	steps, err := stepsWith(r.rolloutsFile)
	for _, later := range steps {
		if later > step {
			err = errors.Join(err, os.Remove(r.rolloutsFile(later)))
		}
	}
	return metrics, errors.Join(err, r.rewindTasks(step), os.Truncate(path, int64(kept)))
}
