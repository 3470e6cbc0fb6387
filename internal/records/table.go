package records

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"
)

// ErrUnknownFormat is the cause for a file that holds no kind of records.
var ErrUnknownFormat = errors.New("not JSON, Parquet, or a table")

// A table reads CSV or TSV that has a header.
type table struct {
	reader *csv.Reader
	kept   *keeper
	line   int

	wanted     columns
	allColumns bool
	header     []string
}

func newTable(r io.Reader, separator rune, wanted columns) *table {
	t := &table{kept: &keeper{source: r}, wanted: wanted}
	t.reader = csv.NewReader(t.kept)
	t.reader.Comma = separator
	t.reader.FieldsPerRecord = -1
	t.reader.TrimLeadingSpace = separator != '\t'
	return t
}

// openTable takes the separator under which a header names the most columns.
func openTable(start []byte, stream io.Reader, wanted columns, allColumns bool) (*table, error) {
	if bytes.ContainsRune(start, '\r') && !bytes.ContainsRune(start, '\n') { // as Excel for the Mac ends lines
		start = bytes.ReplaceAll(start, []byte("\r"), []byte("\n"))
		stream = lineFeeds{stream}
	}
	best, most := rune(0), 0
	for _, separator := range "\t,;|" {
		if known := newTable(bytes.NewReader(start), separator, wanted).findHeader(); known > most {
			best, most = separator, known
		}
	}
	if most == 0 {
		return nil, fmt.Errorf("%w whose header names any of %s", ErrUnknownFormat, strings.Join(slices.Sorted(maps.Keys(wanted)), ", "))
	}
	t := newTable(stream, best, wanted)
	t.findHeader()
	t.allColumns = allColumns
	for i, name := range t.header {
		if wanted[name] != nil && slices.Contains(t.header[:i], name) {
			return nil, fmt.Errorf("the header has two columns named %q", name)
		}
	}
	return t, nil
}

type lineFeeds struct{ io.Reader }

func (l lineFeeds) Read(p []byte) (int, error) {
	n, err := l.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

// findHeader returns how many wanted columns the header names. Titles may stand above it:
// rows with fewer cells than it has.
func (t *table) findHeader() int {
	widest := 0
	for range 20 {
		cells, err := t.cells()
		if err != nil {
			return 0
		}
		t.header = namesOf(cells)
		known := 0
		for _, name := range t.header {
			if t.wanted[name] != nil {
				known++
			}
		}
		if known > 0 && filled(cells) > widest {
			return known
		}
		widest = max(widest, filled(cells))
	}
	return 0
}

func namesOf(cells []string) (names []string) {
	for _, cell := range cells {
		names = append(names, columnName(strings.TrimPrefix(cell, "\ufeff")))
	}
	return names
}

func filled(cells []string) (count int) {
	for _, cell := range cells {
		if strings.TrimSpace(cell) != "" {
			count++
		}
	}
	return count
}

// cells returns the next row that is not blank.
func (t *table) cells() ([]string, error) {
	for {
		cells, err := t.reader.Read()
		raw := t.kept.take(t.reader.InputOffset())
		switch fault, isFault := errors.AsType[*csv.ParseError](err); {
		case t.kept.err != nil && (err != nil || !bytes.HasSuffix(raw, []byte("\n"))):
			t.line++
			return nil, t.kept.err
		case isFault:
			t.line = fault.StartLine
			cells, err = t.withBareQuotes(strings.Trim(string(raw), "\r\n"), fault)
		case err == nil:
			t.line, _ = t.reader.FieldPos(0)
		}
		if err != nil || filled(cells) > 0 {
			return cells, err
		}
	}
}

// withBareQuotes reads one line whose writer did not treat quotes as special. LazyQuotes for the
// whole file would let an open quote swallow the rows after it.
func (t *table) withBareQuotes(line string, fault *csv.ParseError) ([]string, error) {
	switch isOneLine := !strings.Contains(line, "\n"); {
	case isOneLine && t.reader.Comma == '\t':
		return strings.Split(line, "\t"), nil
	case isOneLine && errors.Is(fault, csv.ErrBareQuote):
		lazy := csv.NewReader(strings.NewReader(line))
		lazy.Comma = t.reader.Comma
		lazy.LazyQuotes = true
		lazy.TrimLeadingSpace = true
		return lazy.Read()
	case isOneLine:
		return nil, badRow{errors.New(`a cell that starts with a quote must end with one, and have those inside it doubled ("")`)}
	}
	return nil, fmt.Errorf(`a quoted cell runs on to line %d, and is not closed properly: double the quotes inside it ("")`, fault.Line)
}

func (t *table) next() (json.RawMessage, error) {
	cells, err := t.cells()
	for err == nil && t.isHeader(cells) { // of a second file, joined to the first
		cells, err = t.cells()
	}
	if err != nil {
		return nil, err
	}
	named := len(t.header)
	for t.header[named-1] == "" {
		named--
	}
	if len(cells) < named || filled(cells[named:]) > 0 {
		return nil, badRow{fmt.Errorf("the row has %d cells, and the header %d; a cell that holds %q must be in quotes",
			len(cells), named, t.reader.Comma)}
	}
	record := map[string]any{}
	for i, name := range t.header[:named] {
		fieldType := t.wanted[name]
		if fieldType == nil && t.allColumns && name != "" {
			fieldType = reflect.TypeFor[string]()
		}
		if fieldType == nil {
			continue
		}
		if !utf8.ValidString(cells[i]) {
			return nil, badRow{errNotUTF8}
		}
		if record[name], err = valueOf(strings.TrimSpace(cells[i]), fieldType); err != nil {
			return nil, badRow{fmt.Errorf("column %q: %w", name, err)}
		}
	}
	return json.Marshal(record)
}

func (t *table) isHeader(cells []string) bool {
	return len(cells) == len(t.header) && len(cells[len(cells)/2]) < 100 && slices.Equal(namesOf(cells), t.header)
}

func (t *table) locate(err error) (int, error) { return t.line, err }

// A keeper holds on to what has been read of the row in hand, and bounds it.
type keeper struct {
	source io.Reader
	bytes  []byte
	offset int64 // of the first of them
	err    error // other than the end
}

func (k *keeper) Read(p []byte) (int, error) {
	if len(k.bytes) > MaxBytes {
		k.err = errTooLarge
		return 0, k.err
	}
	n, err := k.source.Read(p)
	k.bytes = append(k.bytes, p[:n]...)
	if err != nil && !errors.Is(err, io.EOF) {
		k.err = err
	}
	return n, err
}

func (k *keeper) take(end int64) []byte {
	taken := k.bytes[:end-k.offset]
	k.bytes = k.bytes[len(taken):]
	k.offset = end
	return taken
}
