package rundir

import (
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/whole"
)

const (
	recordFile    = "checkpoint.json"
	recordVersion = 1
	settingsFile  = "settings.yaml"
	pinFile       = "PINNED"
)

// A Checkpoint is a saved step. The zero one is the start of the run.
type Checkpoint struct {
	Version int                `json:"version"` // 0 for one from before there were records
	Step    int                `json:"step"`
	Metrics map[string]float64 `json:"metrics"`         // of that step
	Score   *float64           `json:"score,omitempty"` // by which the best is chosen
	Files   map[string]string  `json:"files"`           // each one's size and CRC-32C

	Dir string `json:"-"`
}

// ErrDamaged is the cause for a checkpoint that is not as it was saved.
var ErrDamaged = errors.New("is damaged")

func (r *Run) checkpointDir(step int) string {
	return filepath.Join(r.Dir, checkpointsDir, fmt.Sprintf(stepName, step))
}

// Checkpoints lists those that there are, in order. None has been verified.
func (r *Run) Checkpoints() (list []Checkpoint, err error) {
	steps, err := stepsWith(r.checkpointDir)
	for _, step := range steps {
		c, _ := readRecord(r.checkpointDir(step)) // Verify says what is wrong
		c.Step = step
		list = append(list, c)
	}
	return list, err
}

func readRecord(dir string) (Checkpoint, error) {
	text, err := os.ReadFile(filepath.Join(dir, recordFile))
	if errors.Is(err, fs.ErrNotExist) && !exists(filepath.Join(dir, settingsFile)) {
		return Checkpoint{Dir: dir}, nil
	}
	c := Checkpoint{Dir: dir}
	if err == nil {
		err = json.Unmarshal(text, &c)
	}
	switch {
	case c.Version > recordVersion:
		return c, fmt.Errorf("%s has format version %d, and this release of Forage reads up to %d: upgrade Forage",
			dir, c.Version, recordVersion)
	case errors.Is(err, fs.ErrPermission):
		return c, err
	case err != nil || len(c.Files) == 0:
		return Checkpoint{Dir: dir}, fmt.Errorf("%s %w: its %s cannot be read", dir, ErrDamaged, recordFile)
	}
	return c, nil
}

// Verify checks the files of the checkpoint in dir, if it is one. With modelOnly it passes over what only training reads.
func Verify(dir string, modelOnly bool) error {
	if _, _, isCheckpoint := Of(dir); !isCheckpoint {
		return nil
	}
	c, err := readRecord(dir)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(c.Files)) {
		if modelOnly && (strings.HasPrefix(name, "optimizer") || strings.HasPrefix(name, "critic")) {
			continue
		}
		sum, err := checksum(filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err != nil || sum != c.Files[name] {
			return fmt.Errorf("%s %w: %s is missing, or its checksum does not match", dir, ErrDamaged, name)
		}
	}
	return nil
}

// Of returns the run that a checkpoint's folder lies in, unopened, and its step. dir may be a link to that folder.
func Of(dir string) (r *Run, step int, isCheckpoint bool) {
	r, step, isCheckpoint = ofPath(filepath.Clean(dir))
	if target, err := filepath.EvalSymlinks(dir); !isCheckpoint && err == nil {
		return ofPath(target)
	}
	return r, step, isCheckpoint
}

func ofPath(dir string) (r *Run, step int, isCheckpoint bool) {
	r = &Run{Dir: filepath.Dir(filepath.Dir(dir))}
	_, err := fmt.Sscanf(filepath.Base(dir), "step-%d", &step)
	return r, step, err == nil && r.checkpointDir(step) == dir && Is(r.Dir)
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	size, err := progress.Copy("Checking "+filepath.Base(path), sum, file)
	return fmt.Sprintf("%d %08x", size, sum.Sum32()), err
}

// SettingsPath returns the file of the settings that it was saved under, or "" if it has none.
func (c Checkpoint) SettingsPath() string {
	if c.Files[settingsFile] == "" {
		return ""
	}
	return filepath.Join(c.Dir, settingsFile)
}

// Best returns the checkpoint with the highest score, and of equals the latest.
func Best(list []Checkpoint) (best Checkpoint) {
	for _, c := range list {
		if best.Score == nil || c.Score != nil && *c.Score >= *best.Score {
			best = c
		}
	}
	return best
}

// Split parts RUN@WHICH. It reports false for a name that is no run's.
func Split(name string) (dir, which string, isRun bool) {
	if at := strings.LastIndex(name, "@"); at > 0 && !Is(name) {
		return name[:at], name[at+1:], Is(name[:at])
	}
	return name, "last", Is(name)
}

// Find takes "last", "best" or a step's number.
func (r *Run) Find(which string) (Checkpoint, error) {
	list, err := r.Checkpoints()
	switch {
	case err != nil:
		return Checkpoint{}, err
	case len(list) == 0:
		return Checkpoint{}, fmt.Errorf("the run %s has no checkpoint yet", r.Dir)
	case which == "last":
		return list[len(list)-1], nil
	case which == "best":
		return Best(list), nil
	}
	names := []string{"last", "best"}
	for _, c := range list {
		name := strconv.Itoa(c.Step)
		if name == which {
			return c, nil
		}
		names = append(names, name)
	}
	return Checkpoint{}, fmt.Errorf("the run %s has no checkpoint %q: choose from %s", r.Dir, which, strings.Join(names, ", "))
}

// LastSound returns the last checkpoint that is whole, and tells passedOver of each later one.
// A run with no checkpoint is at its start, but one whose checkpoints are all damaged cannot go on.
func (r *Run) LastSound(passedOver func(error)) (Checkpoint, error) {
	list, err := r.Checkpoints()
	if len(list) == 0 {
		return Checkpoint{}, err
	}
	var damages []error
	for _, c := range slices.Backward(list) {
		err := Verify(c.Dir, false)
		if errors.Is(err, ErrDamaged) {
			damages = append(damages, err)
			continue
		}
		for _, damage := range damages {
			passedOver(damage)
		}
		return c, err
	}
	return Checkpoint{}, fmt.Errorf("%w, and the run has no sound checkpoint to resume from: %s", damages[0], r.remedy(list))
}

// remedy says how to go on from checkpoints that are all damaged.
func (r *Run) remedy(list []Checkpoint) string {
	for _, c := range slices.Backward(list) {
		if Verify(c.Dir, true) == nil {
			return fmt.Sprintf("restore it, or go on from its weights with a new optimiser: "+
				"forage train --config %s --model %s@%d --out NEW", r.ConfigPath(), r.Dir, c.Step)
		}
	}
	return fmt.Sprintf("restore it, or start again: forage train --config %s --out NEW", r.ConfigPath())
}

// Save has write fill a step's folder, which appears only when it is whole and on the disk.
// Then it removes all but the last keep, the best, and those that are pinned.
func (r *Run) Save(c Checkpoint, keep int, write func(dir string) error) error {
	defer progress.Wait(fmt.Sprint("Saving step ", c.Step)).End()
	config, err := os.ReadFile(r.ConfigPath())
	if err != nil {
		return err
	}
	err = whole.Dir(r.checkpointDir(c.Step), func(dir string) error {
		if err := write(dir); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, settingsFile), config, 0o644); err != nil {
			return err
		}
		return c.seal(dir)
	})
	if err != nil {
		return err
	}
	return r.prune(keep)
}

func (r *Run) prune(keep int) error {
	list, err := r.Checkpoints()
	for _, old := range list[:max(len(list)-keep, 0)] {
		if old.Step != Best(list).Step && !old.isPinned() {
			err = errors.Join(err, whole.Discard(old.Dir))
		}
	}
	return err
}

func (c Checkpoint) seal(dir string) error {
	c.Version = recordVersion
	c.Files = map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			c.Files[name], err = checksum(filepath.Join(dir, name))
		}
		return err
	})
	if err != nil {
		return err
	}
	text, err := json.MarshalIndent(c, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, recordFile), append(text, '\n'), 0o644)
}

func (c Checkpoint) isPinned() bool { return exists(filepath.Join(c.Dir, pinFile)) }

// Pin keeps a run from ever removing a checkpoint that another run starts from. It does
// nothing to a model that is no run's checkpoint, or that this user cannot write to.
func Pin(checkpoint string) error {
	if _, _, isCheckpoint := Of(checkpoint); !isCheckpoint {
		return nil
	}
	err := os.WriteFile(filepath.Join(checkpoint, pinFile), []byte("Another run starts from this checkpoint, and needs it.\n"), 0o644)
	if errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.EROFS) {
		return nil
	}
	return err
}
