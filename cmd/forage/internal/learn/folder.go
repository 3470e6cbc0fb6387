package learn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/whole"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
)

// What is written before any stage runs.
const (
	recordFile  = "learn.json"
	warmConfig  = "warm.yaml"
	trainConfig = "train.yaml"
	lockFile    = ".lock"
)

const recordVersion = 1

// A record holds what a job was asked that its configs do not, and how far it has come.
type record struct {
	Version int      `json:"version"`
	Sources []string `json:"documents"`
	Data    []string `json:"data,omitempty"`
	Pace    pace     `json:"pace"`
	Done    []string `json:"done"` // the stages
}

// A folder is that of a job which has chosen its settings.
type folder struct {
	Job
	record
	Columns     dataset.Columns
	EvalData    []string
	warm, agent recipe.Settings
	lock        *flock.Flock
}

func (j Job) open(ctx context.Context) (*folder, error) {
	asked, err := j.Machine.Settings(j.Settings...)
	if err != nil {
		return nil, err
	}
	switch {
	case asked.Model == "":
		return nil, usage.Errorf("--model is required")
	case asked.Index != "":
		return nil, usage.Errorf("the setting index is %q, but forage learn builds its own index: remove it", asked.Index)
	}
	f := &folder{Job: j, Columns: asked.Columns, EvalData: asked.Eval.Data, agent: asked}
	f.record = record{Version: recordVersion, Sources: cleaned(j.Documents), Data: asked.Data}
	if !j.has(recordFile) {
		if err := f.create(ctx); err != nil {
			return nil, err
		}
	}
	f.lock = flock.New(j.path(lockFile))
	if isOurs, err := f.lock.TryLock(); !isOurs {
		return nil, errors.Join(fmt.Errorf("%s is in use by another forage learn", j.Dir), err)
	}
	if err := f.reopen(ctx); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func cleaned(paths []string) (clean []string) {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil { // and so is no URL
			path = filepath.Clean(path)
		}
		clean = append(clean, path)
	}
	return clean
}

func (f *folder) close() { _ = f.lock.Close() } // which holds nothing

// create makes the folder only if the inputs are there and the model can be trained here.
func (f *folder) create(ctx context.Context) error {
	if err := whole.CheckUnused(f.Dir); err != nil {
		return err
	}
	if err := f.checkInputs(ctx); err != nil {
		return err
	}
	if err := f.choose(ctx); err != nil {
		return err
	}
	return whole.Dir(f.Dir, f.save)
}

func (f *folder) save(dir string) error {
	if err := writeConfig(filepath.Join(dir, warmConfig), f.warm); err != nil {
		return err
	}
	if err := writeConfig(filepath.Join(dir, trainConfig), f.agent); err != nil {
		return err
	}
	return records.Write(filepath.Join(dir, recordFile), []record{f.record})
}

func writeConfig(path string, s recipe.Settings) error {
	text, err := s.YAML()
	if err != nil {
		return err
	}
	return whole.Replace(path, text)
}

func (f *folder) markDone(stage string) error {
	if !slices.Contains(f.Done, stage) {
		f.Done = append(f.Done, stage)
	}
	return records.Write(f.path(recordFile), []record{f.record})
}

// reopen takes the stored settings. The user's may differ only while nothing but the index rests on them.
func (f *folder) reopen(ctx context.Context) error {
	asked := f.record
	if err := f.readRecord(); err != nil {
		return err
	}
	var err error
	if f.warm, err = f.readConfig(warmConfig); err != nil {
		return err
	}
	if f.agent, err = f.readConfig(trainConfig); err != nil {
		return err
	}
	wanted, err := f.readConfig(trainConfig, f.Settings...)
	if err != nil {
		return err
	}
	change := f.describeChange(asked, withoutFiles(wanted))
	keepsIndex := !f.has(indexDir) || slices.Equal(asked.Sources, f.Sources) && wanted.Retriever == f.agent.Retriever
	switch {
	case change == "":
		return nil
	case !keepsIndex || f.has(questionsFile) || f.has(trainFile):
		return usage.Errorf("%s was started with %s: go on with that, or choose a new folder", f.Dir, change)
	}
	f.record = asked
	if err := f.checkInputs(ctx); err != nil {
		return err
	}
	if err := f.choose(ctx); err != nil {
		return err
	}
	return f.save(f.Dir)
}

func (f *folder) readRecord() error {
	text, err := os.ReadFile(f.path(recordFile))
	if err != nil {
		return err
	}
	f.record = record{}
	if err := json.Unmarshal(text, &f.record); err != nil {
		return fmt.Errorf("%s: %w", f.path(recordFile), err)
	}
	if f.Version != recordVersion {
		return fmt.Errorf("%s has format version %d, and this release of Forage reads %d", f.path(recordFile), f.Version, recordVersion)
	}
	return nil
}

func (f *folder) readConfig(name string, changes ...recipe.Override) (recipe.Settings, error) {
	stored, err := recipe.ReadConfig(f.path(name))
	if err != nil {
		return recipe.Settings{}, err
	}
	return f.Machine.Settings(append(stored, changes...)...)
}

// describeChange is empty if what is asked for now is what the folder was started with.
func (f *folder) describeChange(asked record, wanted recipe.Settings) string {
	switch changes := wanted.Changes(f.agent); {
	case !slices.Equal(asked.Sources, f.Sources):
		return fmt.Sprintf("the documents %q", f.Sources)
	case !slices.Equal(asked.Data, f.Data):
		return fmt.Sprintf("the questions %q", f.Data)
	case f.WarmSteps > 0 && f.WarmSteps != f.warm.Steps:
		return fmt.Sprint("--warm-steps ", f.warm.Steps)
	case f.Hours > 0 && f.Hours != f.Pace.Hours:
		return fmt.Sprint("--hours ", f.Pace.Hours)
	case len(changes) > 0:
		return fmt.Sprintf("%s=%.60q", changes[0].Key, changes[0].From)
	}
	return ""
}
