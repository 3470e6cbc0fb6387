package rundir

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/whole"
)

const stepName = "step-%06d"

func (r *Run) rolloutsFile(step int) string {
	return filepath.Join(r.Dir, rolloutsDir, fmt.Sprintf(stepName, step)+".jsonl.gz")
}

func (r *Run) skippedFile(step int) string {
	return filepath.Join(r.Dir, skippedDir, fmt.Sprintf(stepName, step)+".jsonl.gz")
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

// RolloutSteps lists the steps whose episodes are kept.
func (r *Run) RolloutSteps() ([]int, error) { return stepsWith(r.rolloutsFile) }

// RolloutsWritten returns when a step's episodes were saved, which tells them from those of a step that was undone.
func (r *Run) RolloutsWritten(step int) time.Time {
	info, err := os.Stat(r.rolloutsFile(step))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}

// ReadRollouts decodes a step's episodes.
func ReadRollouts[T any](r *Run, step int) ([]T, error) {
	return ReadRolloutsUntil(r, step, func([]T) bool { return false })
}

// ReadRolloutsUntil stops once those that it has read are enough.
func ReadRolloutsUntil[T any](r *Run, step int, areEnough func([]T) bool) (episodes []T, err error) {
	err = records.Read(r.rolloutsFile(step), func(episode T, _ int) error {
		episodes = append(episodes, episode)
		if areEnough(episodes) {
			return fs.SkipAll
		}
		return nil
	})
	if errors.Is(err, fs.SkipAll) {
		err = nil
	}
	return episodes, err
}

// SaveRollouts writes a step's episodes, a line each. To keep within a size it removes the oldest
// steps', but spares the first step's, which shows how the model began, until only this one is left.
func (r *Run) SaveRollouts(step int, episodes []any, mostBytes int64) error {
	if err := writePacked(r.rolloutsFile(step), episodes); err != nil {
		return err
	}
	return trim(r.rolloutsFile, mostBytes)
}

// SaveSkipped writes the sequences of an update that was not finite. The latest are always kept.
func (r *Run) SaveSkipped(step int, sequences []any) (path string, err error) {
	path = r.skippedFile(step)
	trimErr := trim(r.skippedFile, 256<<20) // which is no reason to lose the sequences
	err = writePacked(path, sequences)
	return path, errors.Join(trimErr, err)
}

func trim(path func(int) string, mostBytes int64) error {
	steps, err := stepsWith(path)
	if len(steps) > 2 { // in the order in which they are wanted
		steps = slices.Concat(steps[1:len(steps)-1], steps[:1], steps[len(steps)-1:])
	}
	for _, step := range slices.Backward(steps) {
		info, statErr := os.Stat(path(step))
		if statErr != nil {
			continue
		}
		mostBytes -= info.Size()
		if mostBytes < 0 {
			err = errors.Join(err, os.Remove(path(step)))
		}
	}
	return err
}

func writePacked[T any](path string, rows []T) error {
	lines, err := records.Encode(rows)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	compressor, _ := gzip.NewWriterLevel(&text, gzip.BestSpeed) // the level is valid
	if _, err := compressor.Write(lines); err != nil {
		return err
	}
	if err := compressor.Close(); err != nil {
		return err
	}
	return whole.Replace(path, text.Bytes())
}

type vocabulary struct {
	Tokens [][]byte `json:"tokens"`
}

// SaveTokens writes each token's bytes, so that episodes can be shown without the model.
func (r *Run) SaveTokens(spellings [][]byte) error {
	return writePacked(filepath.Join(r.Dir, tokensFile), []vocabulary{{spellings}})
}

// Tokens returns what SaveTokens wrote, or nil for a run that has none.
func (r *Run) Tokens() (spellings [][]byte, err error) {
	err = records.Read(filepath.Join(r.Dir, tokensFile), func(v vocabulary, _ int) error {
		spellings = v.Tokens
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return spellings, err
}
