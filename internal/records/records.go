// Package records streams the rows of a file: JSON objects, one a line or in one array, CSV, TSV or
// Parquet, perhaps compressed. It tells them apart by content, and says where anything goes wrong.
package records

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"

	"github.com/forage/forage/internal/progress"
)

// MaxBytes is the size of the largest record. encoding/json refuses nesting beyond 10,000 levels.
const MaxBytes = 256 << 20

var errTooLarge = fmt.Errorf("the record is larger than the limit of %d MiB", MaxBytes>>20)

// A source gives each row of a file as JSON, and io.EOF after the last.
type source interface {
	next() (json.RawMessage, error)
	// locate returns the line of the latest row or fault, and adds to err what else helps to find it.
	locate(err error) (int, error)
}

// A badRow is a source's error after which it can go on.
type badRow struct{ error }

// Fatal marks an error of the caller's that stops the read, even where bad rows are passed over.
func Fatal(err error) error { return fatal{err} }

type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// Options may all be left out.
type Options struct {
	Context    context.Context
	AllColumns bool     // of a table are decoded, and not only those that the record has a field for
	Named      []string // columns that the caller will look for with Field
	Headerless bool     // lets a TSV without a header be read, if its layout is a known one

	Note     func(text string)         // is told of a layout that was taken, and of a column that was passed over
	Progress func(bytes int)           // is told of the bytes read, before any unpacking; without it, the read is a stage of its own
	BadRow   func(line int, err error) // is told of each fault that spoils only one row, and the read goes on
}

func (o Options) note(format string, args ...any) {
	if o.Note != nil {
		o.Note(fmt.Sprintf(format, args...))
	}
}

// An Error is a fault at a place in a file. In Parquet, a row's number stands for its line.
type Error struct {
	Path       string
	Line       int
	Err        error
	IsOfOneRow bool // so that Options.BadRow would have let the read go on
}

func (e *Error) Error() string { return fmt.Sprintf("%s:%d: %v", e.Path, e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// Read decodes each record of a file into a fresh T and calls each with it and
// the line on which it starts, counted from 1. It stops at the first error, its
// own or one from each, and returns it in an *Error. A file with no records is not an error.
func Read[T any](path string, each func(record T, line int) error) error {
	return ReadWith(path, Options{}, each)
}

// ReadWith is Read with options.
func ReadWith[T any](path string, o Options, each func(record T, line int) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && o.Progress == nil {
		reading := progress.Start("Reading "+filepath.Base(path), int(info.Size()), progress.Bytes)
		defer reading.End()
		o.Progress = reading.Add
	}
	ctx := o.Context
	if ctx == nil {
		ctx = context.Background()
	}
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // which also ends a read that waits on a pipe
	rows, release, err := open(file, columnsOf(reflect.TypeFor[T]()).with(o.Named), o)
	defer release()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil {
		return &Error{Path: path, Line: 1, Err: err}
	}
	for {
		raw, err := rows.next()
		if ctx.Err() != nil || errors.Is(err, io.EOF) {
			return ctx.Err()
		}
		_, isOfOneRow := errors.AsType[badRow](err)
		if err == nil {
			line, _ := rows.locate(nil)
			err = handOn(raw, line, each)
			_, isFatal := errors.AsType[fatal](err)
			isOfOneRow = !isFatal
		}
		if err == nil {
			continue
		}
		line, err := rows.locate(err)
		if !isOfOneRow || o.BadRow == nil {
			return &Error{Path: path, Line: line, Err: err, IsOfOneRow: isOfOneRow}
		}
		o.BadRow(line, err)
	}
}

func handOn[T any](raw json.RawMessage, line int, each func(record T, line int) error) error {
	var record T
	if err := Decode(raw, &record); err != nil {
		return err
	}
	return each(record, line)
}

// Decode reads one JSON object, and refuses text that encoding/json would alter.
func Decode(raw json.RawMessage, record any) error {
	if len(raw) == 0 || raw[0] != '{' {
		return fmt.Errorf("a record should be a JSON object, not %.40q", raw)
	}
	if err := checkUnicode(raw); err != nil {
		return err
	}
	return explainType(json.Unmarshal(raw, record))
}
