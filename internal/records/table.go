package records

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// ErrUnknownFormat is the cause for a file that holds no kind of records.
var ErrUnknownFormat = errors.New("not JSON, Parquet, or a table")

// A table reads CSV or TSV that has a header.
type table struct {
	heading
	reader *csv.Reader
	kept   *keeper
	line   int
}

func newTable(r io.Reader, separator rune, wanted columns) *table {
	t := &table{heading: heading{wanted: wanted, separator: separator}, kept: &keeper{source: r, separator: byte(separator)}}
	t.reader = csv.NewReader(t.kept)
	t.reader.Comma = separator
	t.reader.FieldsPerRecord = -1
	t.reader.TrimLeadingSpace = separator != '\t'
	return t
}

// openTable takes the separator under which a header names the most columns.
func openTable(start []byte, stream io.Reader, wanted columns, o Options) (source, error) {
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
	if names := layoutOf(start, wanted); o.Headerless && best != '\t' && names != nil {
		o.note("there is no header, so the columns are taken to be %s; a first line of their names can say otherwise",
			strings.Join(names, ", "))
		return newBareTable(stream, heading{header: names, wanted: wanted, separator: '\t'}), nil
	}
	if most == 0 {
		return nil, fmt.Errorf("%w whose header names any of %s", ErrUnknownFormat, wanted)
	}
	t := newTable(stream, best, wanted)
	t.findHeader()
	t.allColumns = o.AllColumns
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
			err = t.checkOneReading(raw, len(cells))
		}
		if err != nil || filled(cells) > 0 {
			return cells, err
		}
	}
}

// checkOneReading refuses a row of a TSV whose first and last lines would each be a whole row,
// if its quotes were plain text as many writers mean them.
func (t *table) checkOneReading(raw []byte, cells int) error {
	raw = bytes.Trim(raw, "\r\n")
	more := bytes.Count(raw, []byte("\n"))
	if t.separator != '\t' || more == 0 || cells < 2 {
		return nil
	}
	isWholeRow := func(line []byte) bool {
		tabs := len(t.header) - 1
		return bytes.Count(line, []byte("\t")) >= tabs && bytes.Count(bytes.TrimRight(line, "\t\r "), []byte("\t")) <= tabs
	}
	first, last := raw[:bytes.IndexByte(raw, '\n')], raw[bytes.LastIndexByte(raw, '\n')+1:]
	if !isWholeRow(first) || !isWholeRow(last) {
		return nil
	}
	return fmt.Errorf(`a quote on this line is closed on line %d, so these lines may be one row or several: `+
		`for several, put that cell in quotes and double its own (""); for one, save the file as CSV or JSON`, t.line+more)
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
	return t.record(cells)
}

func (t *table) isHeader(cells []string) bool {
	return len(cells) == len(t.header) && len(cells[len(cells)/2]) < 100 && slices.Equal(namesOf(cells), t.header)
}

func (t *table) locate(err error) (int, error) { return t.line, err }

// A keeper holds on to what has been read of the row in hand, and bounds it.
type keeper struct {
	source     io.Reader
	separator  byte
	bytes      []byte
	separators int   // among them
	offset     int64 // of the first of them
	err        error // other than the end
}

// mostSeparators bounds the memory of a row, each of whose cells takes some forty bytes.
const mostSeparators = 4_000_000

var errTooWide = errors.New("the row has more than the limit of 4,000,000 separators")

func (k *keeper) Read(p []byte) (int, error) {
	switch {
	case len(k.bytes) > MaxBytes:
		k.err = errTooLarge
		return 0, k.err
	case k.separators > mostSeparators:
		k.err = errTooWide
		return 0, k.err
	}
	n, err := k.source.Read(p)
	k.bytes = append(k.bytes, p[:n]...)
	k.separators += bytes.Count(p[:n], []byte{k.separator})
	if err != nil && !errors.Is(err, io.EOF) {
		k.err = err
	}
	return n, err
}

func (k *keeper) take(end int64) []byte {
	taken := k.bytes[:end-k.offset]
	k.bytes = k.bytes[len(taken):]
	k.separators -= bytes.Count(taken, []byte{k.separator})
	k.offset = end
	return taken
}
