// Package records streams the rows of a file: JSON objects, one a line or in one array, CSV, TSV or
// Parquet, perhaps compressed. It tells them apart by content, and says where anything goes wrong.
package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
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

// Options may all be left out.
type Options struct {
	AllColumns bool                      // of a table are decoded, and not only those that the record has a field for
	Progress   func(bytes int)           // is told of the bytes read, before any unpacking
	BadRow     func(line int, err error) // is told of each fault that spoils only one row, and the read goes on
}

// An Error is a fault at a place in a file. In Parquet, a row's number stands for its line.
type Error struct {
	Path string
	Line int
	Err  error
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
	rows, release, err := open(file, columnsOf(reflect.TypeFor[T]()), o)
	defer release()
	if err != nil {
		return &Error{path, 1, err}
	}
	for {
		raw, err := rows.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		_, canGoOn := errors.AsType[badRow](err)
		if err == nil {
			canGoOn = true
			line, _ := rows.locate(nil)
			err = handOn(raw, line, each)
		}
		if err == nil {
			continue
		}
		line, err := rows.locate(err)
		if !canGoOn || o.BadRow == nil {
			return &Error{path, line, err}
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
