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

// A record is what a folder was started with, and how far it has come.
type record struct {
	Version int      `json:"version"`
	Request request  `json:"request"`
	Pace    pace     `json:"pace"`
	Done    []string `json:"done"` // the stages
}

// A folder is that of a job which has chosen its settings.
type folder struct {
	Job
	in          inputs // of this command
	record      record
	warm, agent recipe.Settings // as their configs have them
	lock        *flock.Flock
}

// open makes the folder only if the inputs are sound and the model can be trained here.
func (j Job) open(ctx context.Context) (_ *folder, err error) {
	f := &folder{Job: j, lock: flock.New(j.path(lockFile))}
	if f.in, err = j.readInputs(ctx); err != nil {
		return nil, err
	}
	if !j.has(recordFile) {
		if err := f.create(ctx); err != nil {
			return nil, err
		}
	}
	if isOurs, err := f.lock.TryLock(); !isOurs {
		return nil, errors.Join(fmt.Errorf("%s is in use by another forage learn", j.Dir), err)
	}
	if err := f.reopen(ctx); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *folder) close() { _ = f.lock.Close() } // which holds nothing

func (f *folder) create(ctx context.Context) error {
	if err := whole.CheckUnused(f.Dir); err != nil {
		return err
	}
	if err := f.choose(ctx); err != nil {
		return err
	}
	return whole.Dir(f.Dir, f.save)
}

// save writes the record last, so that a kill before it leaves the earlier request, and the next start chooses again.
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

func (f *folder) isDone(stage string) bool { return slices.Contains(f.record.Done, stage) }

func (f *folder) markDone(stage string) error {
	f.record.Done = append(f.record.Done, stage)
	return records.Write(f.path(recordFile), []record{f.record})
}

// reopen goes on with the same request. Another one starts over, unless a model has been trained.
func (f *folder) reopen(ctx context.Context) (err error) {
	if err := f.readRecord(); err != nil {
		return err
	}
	then, now := f.record.Request, f.in.request
	change := then.describeChange(now)
	haveFilesChanged := then.DocumentsHash != now.DocumentsHash || then.DataHash != now.DataHash
	switch {
	case !f.has(warmRun) && (change != "" || haveFilesChanged || !f.has(trainConfig)):
		return f.startOver(ctx, then.hasSameIndex(now))
	case change != "":
		return usage.Errorf("%s was started with %s: go on with that, or choose a new folder", f.Dir, change)
	case haveFilesChanged:
		f.note("The documents or the questions have changed since training began. It goes on with them as they were.")
	}
	if f.warm, err = f.readConfig(warmConfig); err != nil {
		return err
	}
	f.agent, err = f.readConfig(trainConfig)
	return err
}

// startOver sets aside what rests on the earlier request, since the user may have worked on it. The writer's cache stays.
func (f *folder) startOver(ctx context.Context, keepsIndex bool) error {
	if err := f.choose(ctx); err != nil {
		return err
	}
	outdated := []string{trainConfig, warmConfig, questionsFile, dataDir, demosFile}
	if !keepsIndex {
		outdated = append(outdated, indexDir)
	}
	aside := "earlier-1"
	for n := 2; f.has(aside); n++ {
		aside = fmt.Sprint("earlier-", n)
	}
	f.note("The command or its files have changed, so it starts over. What was made before is in %s.", f.path(aside))
	if err := os.Mkdir(f.path(aside), 0o755); err != nil {
		return err
	}
	outdated = slices.DeleteFunc(outdated, func(name string) bool { return !f.has(name) })
	if err := whole.Withdraw(f.path(aside), f.Dir, outdated); err != nil {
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
	if version := f.record.Version; version != recordVersion {
		return fmt.Errorf("%s has format version %d, and this release of Forage reads %d", f.path(recordFile), version, recordVersion)
	}
	return nil
}

func (f *folder) readConfig(name string) (recipe.Settings, error) {
	stored, err := recipe.ReadConfig(f.path(name))
	if err != nil {
		return recipe.Settings{}, err
	}
	return f.Machine.Settings(stored...)
}
