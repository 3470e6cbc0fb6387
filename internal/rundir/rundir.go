// Package rundir keeps the folder of a run. docs/runs.md describes its format.
package rundir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/forage/forage/internal/whole"
)

// version is that of the folder's format.
const version = 1

const (
	manifestFile   = "manifest.json"
	configFile     = "config.yaml"
	metricsFile    = "metrics.jsonl"
	collapsedFile  = "collapsed-" + metricsFile
	tasksFile      = "tasks.jsonl"
	alarmsFile     = "alarms.jsonl"
	tokensFile     = "tokens.json.gz"
	tensorboardDir = "tensorboard"
	skippedDir     = "skipped"
	abandonedDir   = "abandoned"
	lockFile       = ".lock"
	rolloutsDir    = "rollouts"
	checkpointsDir = "checkpoints"
)

// A Manifest says what a run was made from.
type Manifest struct {
	Version  int               `json:"version"`
	Model    Input             `json:"model"`
	Data     []Input           `json:"data"`
	HeldOut  []Input           `json:"held_out,omitempty"`
	Index    *Input            `json:"index,omitempty"`
	Chat     *Input            `json:"chat,omitempty"` // a second local model
	Teacher  *Input            `json:"teacher,omitempty"`
	Device   string            `json:"device"`
	Versions map[string]string `json:"versions"`
}

// An Input is a model, a file or an index.
type Input struct {
	Name      string `json:"name"`
	SHA256    string `json:"sha256"`
	Documents int    `json:"documents,omitempty"`
}

// CheckSameInputs names the first input whose contents are not what the run started with, by a test of their hashes.
func CheckSameInputs(m, now Manifest, areSame func(then, now string) bool) error {
	if len(m.Data) != len(now.Data) || len(m.HeldOut) != len(now.HeldOut) || (m.Index == nil) != (now.Index == nil) {
		return fmt.Errorf("a data file or the index has been added or removed since the run started, so the run cannot be resumed: "+
			"check --data, --eval-data, --index and the run's %s", configFile)
	}
	if (m.Chat == nil) != (now.Chat == nil) {
		return errors.New("a resumed run cannot switch between a local chat model and a server: restore chat.model and chat.url")
	}
	if (m.Teacher == nil) != (now.Teacher == nil) {
		return errors.New("a resumed run cannot gain or lose a teacher: restore teacher.model, or use --fork")
	}
	current := now.inputs()
	for i, then := range m.inputs() {
		if areSame(then.SHA256, current[i].SHA256) {
			continue
		}
		if then.Name != current[i].Name {
			return fmt.Errorf("%s differs from %s, which the run started with, so the run cannot be resumed", current[i].Name, then.Name)
		}
		return fmt.Errorf("%s has changed since the run started, so the run cannot be resumed: restore it, or start a new run", then.Name)
	}
	return nil
}

func (m Manifest) inputs() []Input {
	all := slices.Concat([]Input{m.Model}, m.Data, m.HeldOut)
	if m.Index != nil {
		all = append(all, *m.Index)
	}
	if m.Chat != nil {
		all = append(all, *m.Chat)
	}
	if m.Teacher != nil {
		all = append(all, *m.Teacher)
	}
	return all
}

// A Run is a run's folder.
type Run struct {
	Dir      string
	Manifest Manifest
	lock     *flock.Flock
}

// Is reports whether dir holds a run.
func Is(dir string) bool {
	return exists(filepath.Join(dir, manifestFile)) && exists(filepath.Join(dir, configFile))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Create starts a run in a folder that is empty or not there, and locks it.
func Create(dir string, config []byte, manifest Manifest) (*Run, error) {
	return create(dir, config, manifest, func(*Run) error { return nil })
}

func create(dir string, config []byte, manifest Manifest, fill func(staged *Run) error) (*Run, error) {
	manifest.Version = version
	text, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{manifestFile: append(text, '\n'), configFile: config, metricsFile: nil}
	err = whole.Dir(dir, func(staging string) error {
		for name, contents := range files {
			if err := os.WriteFile(filepath.Join(staging, name), contents, 0o644); err != nil {
				return err
			}
		}
		return fill(&Run{Dir: staging})
	})
	if err != nil {
		return nil, err
	}
	r := &Run{Dir: dir, Manifest: manifest}
	return r, r.Lock()
}

// Open opens a run for reading.
func Open(dir string) (*Run, error) {
	path := filepath.Join(dir, manifestFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a run: it has no %s", dir, manifestFile)
	}
	if err != nil {
		return nil, err
	}
	// The version is read alone, since another may give the other fields other types.
	var format struct{ Version int }
	if err := json.Unmarshal(text, &format); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if format.Version != version {
		return nil, fmt.Errorf("%s has format version %d, and this release of Forage reads %d: use the release that wrote it",
			path, format.Version, version)
	}
	r := &Run{Dir: dir}
	if err := json.Unmarshal(text, &r.Manifest); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return r, nil
}

// Lock makes this process the run's one writer, until Close.
func (r *Run) Lock() error {
	r.lock = flock.New(filepath.Join(r.Dir, lockFile))
	locked, err := r.lock.TryLock()
	if err != nil {
		return err
	}
	if !locked {
		return fmt.Errorf("%s is being trained by another process", r.Dir)
	}
	return r.sweep()
}

// Close gives up the lock, if it was taken.
func (r *Run) Close() error {
	if r.lock == nil {
		return nil
	}
	return r.lock.Close()
}

// ConfigPath returns the file of the run's settings.
func (r *Run) ConfigPath() string { return filepath.Join(r.Dir, configFile) }

// SetConfig replaces the run's settings.
func (r *Run) SetConfig(config []byte) error { return whole.Replace(r.ConfigPath(), config) }
