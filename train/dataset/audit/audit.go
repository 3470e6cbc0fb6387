// Package audit finds what is wrong with question files, before a run does.
package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/forage/forage/internal/progress"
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
	EmptyAliases int            `json:"with_empty_aliases"` // questions that have other answers too
	Overlap      map[string]int `json:"overlap,omitempty"`  // questions that an earlier file has too, by its name

	// Match is the rule for comparing answers that the file calls for, if that is not the default.
	Match reward.Match `json:"suggested_match,omitempty"`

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
	EmptyAlias   = "empty_alias"
)

// Read checks the file at a path, alone and against earlier ones. The error is for a file that cannot be opened.
func Read(path, name string, earlier ...*Report) (*Report, error) {
	return ReadWith(context.Background(), dataset.Options{}, []string{path}, name, earlier...)
}

// ReadWith is Read for the shards of one data set, and with options. It takes the bad rows itself.
func ReadWith(ctx context.Context, o dataset.Options, paths []string, name string, earlier ...*Report) (*Report, error) {
	r := newReport(name)
	o.BadRow = func(line int, err error) {
		r.BadRows++
		r.note(line, BadRow, "%v", err)
	}
	file, err := dataset.ReadWith(ctx, o, paths...)
	switch fault, hasPlace := errors.AsType[*records.Error](err); {
	case err == nil || r.BadRows > 0 && errors.Is(err, dataset.ErrEmpty):
	case !hasPlace || len(paths) > 1 || ctx.Err() != nil: // a shard's own line means nothing under the set's name
		return nil, err
	default:
		o.BadRow(fault.Line, fault.Err)
	}
	r.Format = file.Format
	r.Paragraphs = len(file.Paragraphs)
	r.check(file.Questions, earlier)
	return r, nil
}

// Check is Read for questions that have been read already.
func Check(questions []dataset.Question, name string, earlier ...*Report) *Report {
	r := newReport(name)
	r.check(questions, earlier)
	return r
}

func newReport(name string) *Report {
	return &Report{File: name, Sources: map[string]int{}, Overlap: map[string]int{}, Problems: []Problem{}, lines: map[string]int{}}
}

func (r *Report) check(questions []dataset.Question, earlier []*Report) {
	r.Questions = len(questions)
	r.questions = questions
	checking := progress.Start("Checking", len(questions), "questions")
	defer checking.End()
	for _, q := range questions {
		r.count(q)
		r.compare(q, earlier)
		checking.Done()
	}
	r.Match = matchFor(questions)
	slices.SortStableFunc(r.Problems, func(a, b Problem) int { return a.Line - b.Line })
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
	const nothingIsLeft = "nothing is left of the answer %q without articles and punctuation, so "
	empty := slices.DeleteFunc(slices.Clone(q.Answers), func(answer string) bool { return reward.Normalize(answer) != "" })
	switch {
	case q.Unanswerable:
		r.Unanswerable++
		r.note(q.Line, Unanswerable, "%.60q is marked as not answerable", q.Text)
	case len(empty) == 0:
	case len(empty) == len(q.Answers):
		r.Unanswerable++
		r.note(q.Line, Unanswerable, nothingIsLeft+"no reply can match it", empty[0])
	default:
		r.EmptyAliases++
		r.note(q.Line, EmptyAlias, nothingIsLeft+"only its other answers can be matched", empty[0])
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
