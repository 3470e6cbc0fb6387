package records

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

var (
	anID  = regexp.MustCompile(`^\S{0,63}\d\S{0,63}$`)
	aURL  = regexp.MustCompile(`^https?://`)
	aList = regexp.MustCompile(`^\[\s*(['"].*|[\d., ]*)\]$`)
)

// layoutOf names the columns of a TSV that has no header, as DPR, MS MARCO and KILT publish theirs.
// It returns nil unless the first rows fit a layout whose text or question is wanted.
func layoutOf(start []byte, wanted columns) []string {
	rows := firstRows(string(start))
	if len(rows) == 0 {
		return nil
	}
	names := namesFor(rows)
	if !slices.ContainsFunc(names, func(name string) bool { return (name == "text" || name == "question") && wanted[name] != nil }) {
		return nil
	}
	return names
}

// firstRows returns a few that are as wide as the very first.
func firstRows(start string) (rows [][]string) {
	for line := range strings.Lines(start) {
		isCutOff := len(start) == sample && !strings.HasSuffix(line, "\n") && len(rows) > 0
		if isCutOff || len(rows) == 20 {
			break
		}
		if cells := bareCells(line); filled(cells) > 0 && (rows == nil || len(cells) == len(rows[0])) {
			rows = append(rows, cells)
		}
	}
	return rows
}

func namesFor(rows [][]string) []string {
	all := func(column int, pattern *regexp.Regexp) bool {
		return !slices.ContainsFunc(rows, func(cells []string) bool { return !pattern.MatchString(strings.TrimSpace(cells[column])) })
	}
	bytesIn := func(column int) (sum int) {
		for _, cells := range rows {
			sum += len(cells[column])
		}
		return sum
	}
	switch width := len(rows[0]); {
	case width == 2 && all(1, aList):
		return []string{"question", "answers"}
	case !all(0, anID):
		return nil
	case width == 2:
		return []string{"id", "text"}
	case width == 3 && all(2, aList):
		return []string{"id", "question", "answers"}
	case width == 3 && bytesIn(1) >= bytesIn(2):
		return []string{"id", "text", "title"}
	case width == 3:
		return []string{"id", "title", "text"}
	case width == 4 && all(1, aURL):
		return []string{"id", "url", "title", "text"}
	}
	return nil
}

// bareCells takes a quote for plain text, unless a whole cell is properly in quotes. So no cell runs on to another line.
func bareCells(line string) []string {
	const moreThanAnyLayout = 8
	cells := strings.SplitN(strings.TrimRight(line, "\r\n"), "\t", moreThanAnyLayout)
	for i, cell := range cells {
		if len(cell) < 2 || cell[0] != '"' || cell[len(cell)-1] != '"' {
			continue
		}
		if inside := cell[1 : len(cell)-1]; !strings.Contains(strings.ReplaceAll(inside, `""`, ""), `"`) {
			cells[i] = strings.ReplaceAll(inside, `""`, `"`)
		}
	}
	return cells
}

// A bareTable reads a TSV that has no header.
type bareTable struct {
	heading
	lines *bufio.Scanner
	line  int
}

func newBareTable(r io.Reader, h heading) *bareTable {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, MaxBytes)
	return &bareTable{heading: h, lines: lines}
}

func (t *bareTable) next() (json.RawMessage, error) {
	for {
		t.line++
		isLine := t.lines.Scan()
		switch err := t.lines.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			return nil, errTooLarge
		case err != nil:
			return nil, err
		case !isLine:
			return nil, io.EOF
		}
		if cells := bareCells(t.lines.Text()); filled(cells) > 0 {
			return t.record(cells)
		}
	}
}

func (t *bareTable) locate(err error) (int, error) { return t.line, err }
