// Package records streams the JSON objects of a file, whether they stand one a
// line or in one array, and says where in the file anything goes wrong.
package records

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read decodes each record of a file into a fresh T and calls each with it and
// the line on which it starts, counted from 1. It stops at the first error, its
// own or one from each, and returns it wrapped as "PATH:LINE: cause". A file
// with no records is not an error.
func Read[T any](path string, each func(record T, line int) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()

	// Nop leaves invalid UTF-8 to be found, where a decoder would replace it.
	records := newScanner(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	for {
		raw, err := records.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		var record T
		if err == nil {
			err = decode(raw, &record)
		}
		if err == nil {
			err = each(record, records.line)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", path, records.line, records.numbered(err))
		}
	}
}

func decode(raw json.RawMessage, record any) error {
	if raw[0] != '{' {
		return fmt.Errorf("a record should be a JSON object, not %.40q", raw)
	}
	if err := checkUnicode(raw); err != nil {
		return err
	}
	return explainType(json.Unmarshal(raw, record))
}
