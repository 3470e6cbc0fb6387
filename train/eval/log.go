package eval

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/train/internal/probe"
	"github.com/forage/forage/train/reward"
	"github.com/forage/forage/train/rollout"
)

const rowVersion = 1

// A Row is one question's result in one mode. Its scores are means over the samples.
type Row struct {
	Version  int      `json:"version"`
	File     string   `json:"file"`
	Mode     Mode     `json:"mode"`
	Number   int      `json:"number"` // in the file, from 0
	ID       string   `json:"id"`
	Question string   `json:"question"`
	Gold     []string `json:"gold"`
	Answer   string   `json:"answer"`           // the first sample's
	Source   string   `json:"source,omitempty"` // its data_source, if the file has several

	EM        float64  `json:"em"`
	F1        float64  `json:"f1"`
	Substring float64  `json:"substring"`
	Recall    *float64 `json:"recall,omitempty"`

	Setup    Setup            `json:"setup"`
	Episodes []rollout.Record `json:"episodes"`
}

// A Setup says what a score depends on. The hashes tell whether two are the same.
type Setup struct {
	Model        string `json:"model"`
	ModelHash    string `json:"model_hash"`
	DataHash     string `json:"data_hash"`
	Corpus       string `json:"corpus"`
	CorpusHash   string `json:"corpus_hash"`
	SettingsHash string `json:"settings_hash"`
	Metric       string `json:"metric"`
}

// ReadRows reads what a Log wrote.
func ReadRows(path string) (rows []Row, err error) {
	err = records.Read(path, func(row Row, _ int) error {
		rows = append(rows, row)
		switch {
		case row.Version == 0 || row.Mode == "":
			return errors.New("the row is not an evaluation result: give a file that forage eval --out wrote")
		case row.Version > rowVersion:
			return fmt.Errorf("the row has format version %d, and this release of Forage reads up to %d", row.Version, rowVersion)
		}
		return nil
	})
	return rows, err
}

// A Log is a file of rows, written as they come, so that an evaluation can go on where it stopped.
type Log struct {
	rows []Row // that were there
	lock *flock.Flock
	mu   sync.Mutex
	file *os.File
}

// OpenLog makes the file, or drops a torn last line from it.
func OpenLog(path string) (_ *Log, err error) {
	l := &Log{lock: flock.New(path)}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if l.file, err = os.OpenFile(path, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644); err != nil {
		return nil, err
	}
	if isOurs, err := l.lock.TryLock(); !isOurs {
		return nil, errors.Join(fmt.Errorf("%s is being written by another process", path), err, l.Close())
	}
	if err := l.resume(path); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// resume reads the rows that are there, once it has dropped a torn last line.
func (l *Log) resume(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	start := []byte(fmt.Sprintf(`{"version":%d,"file":`, rowVersion))
	if !bytes.HasPrefix(text, start) && !bytes.HasPrefix(start, text) {
		return fmt.Errorf("%s holds something other than results of this release's forage eval: choose another name", path)
	}
	if end := bytes.LastIndexByte(text, '\n') + 1; end < len(text) {
		if err := l.file.Truncate(int64(end)); err != nil {
			return err
		}
	}
	l.rows, err = ReadRows(path)
	return err
}

// Close releases the file.
func (l *Log) Close() error { return errors.Join(l.file.Close(), l.lock.Close()) }

// A Sheet is the part of a log for one question file and mode.
type Sheet struct {
	log     *Log
	heading Row
	rows    map[int]Row
}

// Sheet refuses to mix results that were had in different ways.
func (l *Log) Sheet(file string, mode Mode, setup Setup) (*Sheet, error) {
	s := &Sheet{l, Row{Version: rowVersion, File: file, Mode: mode, Setup: setup}, map[int]Row{}}
	for _, row := range l.rows {
		then, other, remedy := row.Setup, "", ""
		switch isThisSheet := row.Mode == mode && then.DataHash == setup.DataHash; {
		case then.ModelHash != setup.ModelHash:
			other = "another model, " + then.Model
		case row.File == file && then.DataHash != setup.DataHash:
			other = "an earlier version of " + file
		case then.SettingsHash != setup.SettingsHash:
			other = "other settings under episode, eval or tools, or another seed, precision or reward.match"
		case isThisSheet && !probe.AreSame(then.CorpusHash, setup.CorpusHash):
			other = "another corpus, " + then.Corpus
			remedy = probe.Remedy(then.CorpusHash, setup.CorpusHash)
		case isThisSheet:
			s.rows[row.Number] = row
			s.heading.File = row.File
		}
		if other != "" {
			return nil, fmt.Errorf("%s holds results of %s: choose another name%s", l.file.Name(), other, remedy)
		}
	}
	return s, nil
}

// Len counts the questions that were done before.
func (s *Sheet) Len() int { return len(s.rows) }

// IsCorpusUnchecked reports that questions were done before on a corpus of which only the name is known to be the same.
func (s *Sheet) IsCorpusUnchecked() bool {
	for _, row := range s.rows {
		if probe.GoesByName(row.Setup.CorpusHash, s.heading.Setup.CorpusHash) {
			return true
		}
	}
	return false
}

func (s *Sheet) saved(number int, task *rollout.Task) (group rollout.Group, err error) {
	if s == nil {
		return nil, nil
	}
	row, wasDone := s.rows[number]
	if wasDone && row.Question != task.Text {
		return nil, fmt.Errorf("%s holds results of other questions: its number %d is %.60q, and not %.60q; choose another name",
			s.log.file.Name(), number, row.Question, task.Text)
	}
	if wasDone && !slices.Equal(row.Gold, task.Answers) {
		return nil, fmt.Errorf("%s holds results for other answers: its number %d has %.60q, and not %.60q; choose another name",
			s.log.file.Name(), number, row.Gold, task.Answers)
	}
	for _, record := range row.Episodes {
		a, err := record.Attempt(task)
		if err != nil {
			return nil, fmt.Errorf("%s, question %d: %w", s.log.file.Name(), number, err)
		}
		group = append(group, a)
	}
	return group, nil
}

func (s *Sheet) save(number int, group rollout.Group, by scorer) error {
	if s == nil {
		return nil
	}
	task := group[0].Task
	row := s.heading
	row.Number, row.Source = number, task.Set
	row.ID, row.Question, row.Gold = task.ID, task.Text, task.Answers
	share := by.shareOf([]rollout.Group{group})
	row.EM, row.F1, row.Recall = share.EM, share.F1, share.Recall
	row.Substring = each([]rollout.Group{group}, by.substring)[0]
	for _, a := range group {
		row.Episodes = append(row.Episodes, reward.Record(a))
	}
	row.Answer = row.Episodes[0].Answer
	line, err := records.Encode([]Row{row})
	if err != nil {
		return err
	}
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	_, err = s.log.file.Write(line)
	return err
}
