package records

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"
)

// OfferSkipping adds the way on to a fault that spoils only one row.
func OfferSkipping(err error) error {
	if fault, hasPlace := errors.AsType[*Error](err); hasPlace && fault.IsOfOneRow {
		return fmt.Errorf("%w; --skip-bad-rows goes on without such rows", err)
	}
	return err
}

// Skipped counts the bad rows that were passed over.
type Skipped struct {
	Count int
	first error
}

// Add counts one.
func (s *Skipped) Add(path string, line int, err error) {
	s.Count++
	if s.first == nil {
		s.first = &Error{Path: path, Line: line, Err: err}
	}
}

func (s *Skipped) String() string {
	return fmt.Sprintf("Skipped %s. The first is %v", english.Plural(s.Count, "bad row", ""), s.first)
}
