package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/shards"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/dataset/audit"
	"github.com/forage/forage/train/recipe"
)

// Questions reads data sets of questions, which may be on the hub.
func (m *Machine) Questions(ctx context.Context, names ...string) (files []*dataset.File, err error) {
	return m.QuestionsBy(ctx, recipe.Settings{}, names...)
}

// QuestionsBy is Questions under the settings columns and skip_bad_rows.
func (m *Machine) QuestionsBy(ctx context.Context, s recipe.Settings, names ...string) ([]*dataset.File, error) {
	sets, err := m.findData(ctx, names)
	if err != nil {
		return nil, err
	}
	return m.readQuestions(ctx, s, sets)
}

// Audit checks data sets of questions, each alone and against those before it.
func (m *Machine) Audit(ctx context.Context, s recipe.Settings, names ...string) (reports []*audit.Report, err error) {
	sets, err := m.findData(ctx, names)
	if err != nil {
		return nil, err
	}
	for _, set := range sets {
		options, end := m.reading(s, set)
		r, err := audit.ReadWith(ctx, options, shards.Paths(set), set.Name, reports...)
		end()
		if err != nil {
			return nil, err
		}
		m.limitGarbage(r.Questions)
		reports = append(reports, r)
	}
	return reports, nil
}

// findData returns files that can be read more than once.
func (m *Machine) findData(ctx context.Context, names []string) ([]shards.Set, error) {
	sets, err := shards.Find(ctx, m.options.Log, names...)
	if err != nil {
		return nil, err
	}
	for _, set := range sets {
		for i, file := range set.Files {
			if set.Files[i].Path, err = m.savedIfPiped(ctx, file.Path); err != nil {
				return nil, err
			}
		}
	}
	return sets, nil
}

// savedIfPiped keeps what a pipe gives in a file until the machine is closed, so that what is hashed is what was read.
func (m *Machine) savedIfPiped(ctx context.Context, path string) (string, error) {
	if saved, wasRead := m.pipes[path]; wasRead {
		return saved, nil
	}
	if info, err := os.Stat(path); err != nil || info.Mode().IsRegular() {
		return path, nil //nolint:nilerr // its reader reports that
	}
	pipe, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer pipe.Close()
	defer context.AfterFunc(ctx, func() { _ = pipe.Close() })()
	saved, err := os.CreateTemp("", "forage-pipe-")
	if err != nil {
		return "", err
	}
	if m.pipes == nil {
		m.pipes = map[string]string{}
	}
	m.pipes[path] = saved.Name()
	_, err = progress.Copy("Reading "+path, saved, pipe)
	return saved.Name(), errors.Join(err, saved.Close())
}

func (m *Machine) readQuestions(ctx context.Context, s recipe.Settings, sets []shards.Set) (files []*dataset.File, err error) {
	for _, set := range sets {
		file, err := m.readSet(ctx, s, set)
		if fault, hasPlace := errors.AsType[*records.Error](err); hasPlace && fault.Path == m.pipes[set.Name] {
			fault.Path = set.Name
		}
		if errors.Is(err, fs.ErrNotExist) && filepath.Ext(set.Name) == "" {
			return nil, fmt.Errorf("%w; a file of a Hugging Face dataset is named as hf://datasets/OWNER/NAME/FILE", err)
		}
		if err != nil {
			return nil, records.OfferSkipping(err)
		}
		m.limitGarbage(len(file.Questions))
		file.Path = set.Name
		files = append(files, file)
	}
	return files, nil
}

func (m *Machine) readSet(ctx context.Context, s recipe.Settings, set shards.Set) (*dataset.File, error) {
	options, end := m.reading(s, set)
	var skipped records.Skipped
	if s.SkipBadRows {
		options.BadRow = func(line int, err error) { skipped.Add(set.Name, line, err) }
	}
	file, err := dataset.ReadWith(ctx, options, shards.Paths(set)...)
	end()
	if skipped.Count > 0 {
		m.note("%s", display.Printable(skipped.String()))
	}
	return file, err
}

// reading shows the progress of a set that is large, until end is called.
func (m *Machine) reading(s recipe.Settings, set shards.Set) (_ dataset.Options, end func()) {
	options := dataset.Options{Columns: s.Columns, Note: func(text string) { m.note("%s", display.Printable(set.Name+": "+text+".")) }}
	const mib, large = 1 << 20, 32
	size, read := 0, 0
	for _, path := range shards.Paths(set) {
		if info, err := os.Stat(path); err == nil {
			size += int(info.Size())
		}
	}
	if size < large*mib {
		return options, func() {}
	}
	done, end := m.options.Progress("Reading MiB", size/mib)
	var counting sync.Mutex
	options.Progress = func(bytes int) {
		counting.Lock()
		defer counting.Unlock()
		before := read
		read = min(read+bytes, size)
		for range read/mib - before/mib {
			done()
		}
	}
	return options, end
}

// progressIfMany is the machine's progress for quick work on each item, of which a few thousand are over at once.
func (m *Machine) progressIfMany(title string, items int) (done, end func()) {
	if items < 5000 {
		return func() {}, func() {}
	}
	return m.options.Progress(title, items)
}

// hashOf is that of the file, for a set that has only one.
func hashOf(ctx context.Context, set shards.Set) (string, error) {
	files, err := describeFiles(ctx, set)
	if err != nil {
		return "", err
	}
	if len(files) == 1 {
		return files[0].SHA256, nil
	}
	hash := sha256.New()
	for _, file := range files {
		fmt.Fprintln(hash, file.SHA256)
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}
