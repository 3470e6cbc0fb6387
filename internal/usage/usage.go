// Package usage marks the errors that come from a wrong flag or setting, as against a failure. They give another exit status.
package usage

import (
	"errors"
	"fmt"
)

type mistake struct{ error }

func (m mistake) Unwrap() error { return m.error }

// Mark returns the error with its message unchanged, or nil for nil.
func Mark(err error) error {
	if err == nil {
		return nil
	}
	return mistake{err}
}

// Errorf is fmt.Errorf, marked.
func Errorf(format string, args ...any) error { return mistake{fmt.Errorf(format, args...)} }

// Is reports whether an error, or one that it wraps, is marked.
func Is(err error) bool {
	_, isMarked := errors.AsType[mistake](err)
	return isMarked
}
