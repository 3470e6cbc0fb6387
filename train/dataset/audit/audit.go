// Package audit finds what is wrong with question files, before a run does.
package audit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/reward"
)

// A Report describes one file.
type Report struct {
	File      string `json:"file"`
	Format    string `json:"format"`
	Questions int    `json:"questions"`

	WithGold     int            `json:"with_gold_documents"`
	PartialGold  int            `json:"with_partial_evidence"` // of those
	Paragraphs   int            `json:"paragraphs"`
	Sources      map[string]int `json:"sources,omitempty"`
	BadRows      int            `json:"bad_rows"`
	Duplicates   int            `json:"duplicates"`
	Unanswerable int            `json:"unanswerable"`
	Overlap      map[string]int `json:"overlap,omitempty"` // questions that an earlier file has too, by its name

	Problems []Problem `json:"problems"`
	Coverage *Coverage `json:"index,omitempty"`

	questions []dataset.Question
	lines     map[string]int // of each question's first row, by its normal form
}

// A Problem is of one row. Only a BadRow keeps a file from being used.
type Problem struct {
	Line  int    `json:"line"`
	Kind  string `json:"kind"`
	Cause string `json:"cause"`
}

// The kinds of problem.
const (
	BadRow       = "bad_row"
	Duplicate    = "duplicate"
	Overlap      = "overlap"
	Unanswerable = "unanswerable"
)

// Read checks the file at a path, alone and against earlier ones. The error is for a file that cannot be opened.
func Read(path, name string, earlier ...*Report) (*Report, error) {
	r := &Report{File: name, Sources: map[string]int{}, Overlap: map[string]int{}, Problems: []Problem{}, lines: map[string]int{}}
	badRow := func(line int, err error) {
		r.BadRows++
		r.note(line, BadRow, "%v", err)
	}
	file, err := dataset.ReadAround(path, badRow)
	if fault, hasPlace := errors.AsType[*records.Error](err); hasPlace && (r.BadRows == 0 || !errors.Is(err, dataset.ErrEmpty)) {
		badRow(fault.Line, fault.Err)
	} else if err != nil && !hasPlace {
		return nil, err
	}
	r.Format = file.Format
	r.Questions = len(file.Questions)
	r.Paragraphs = len(file.Paragraphs)
	r.questions = file.Questions
	for _, q := range file.Questions {
		r.count(q)
		r.compare(q, earlier)
	}
	slices.SortStableFunc(r.Problems, func(a, b Problem) int { return a.Line - b.Line })
	return r, nil
}

func (r *Report) note(line int, kind, format string, args ...any) {
	r.Problems = append(r.Problems, Problem{line, kind, fmt.Sprintf(format, args...)})
}

func (r *Report) count(q dataset.Question) {
	if len(q.Gold) > 0 {
		r.WithGold++
		r.PartialGold += min(q.MissingGold, 1)
	}
	if q.Source != "" {
		r.Sources[q.Source]++
	}
	if q.Unanswerable {
		r.Unanswerable++
		r.note(q.Line, Unanswerable, "%.60q is marked as not answerable", q.Text)
	} else if !slices.ContainsFunc(q.Answers, func(answer string) bool { return reward.Normalize(answer) != "" }) {
		r.Unanswerable++
		r.note(q.Line, Unanswerable,
			"nothing is left of the answer %q without articles and punctuation, so an empty answer would match it", q.Answers[0])
	}
}

func (r *Report) compare(q dataset.Question, earlier []*Report) {
	form := reward.Normalize(q.Text)
	if line, isRepeated := r.lines[form]; isRepeated {
		r.Duplicates++
		r.note(q.Line, Duplicate, "%.60q is also on line %d", q.Text, line)
		return
	}
	r.lines[form] = q.Line
	for _, other := range earlier {
		if line, isShared := other.lines[form]; isShared {
			r.Overlap[other.File]++
			r.note(q.Line, Overlap, "%.60q is also at %s:%d", q.Text, other.File, line)
		}
	}
}
