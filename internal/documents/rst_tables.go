package documents

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

var (
	gridBorder   = regexp.MustCompile(`^\+-[-+]+-\+$`)
	simpleBorder = regexp.MustCompile(`^=+( +=+)+$`)
)

// A drawnTable holds the lines of each cell of each row.
type drawnTable [][][]string

func (t *drawnTable) startRow() { *t = append(*t, nil) }

// extend adds a line to each cell of the last row.
func (t drawnTable) extend(pieces []string) {
	row := &t[len(t)-1]
	for i, piece := range pieces {
		if i == len(*row) {
			*row = append(*row, nil)
		}
		(*row)[i] = append((*row)[i], strings.TrimRight(piece, " "))
	}
}

func (p *rstParser) addDrawn(table drawnTable) {
	rows := make([][]string, len(table))
	for i, row := range table {
		for _, lines := range row {
			cell := rstParser{substitutions: p.substitutions, depth: p.depth}
			cell.blocks(dedent(lines))
			rows[i] = append(rows[i], cell.flat())
		}
	}
	p.addTable(rows)
}

func (p *rstParser) gridTable(lines []string) int {
	count := countWhile(lines, func(line string) bool { return strings.HasPrefix(line, "+") || strings.HasPrefix(line, "|") })
	var table drawnTable
	corners := map[int]bool{}
	for _, line := range lines[:count] {
		if line[0] == '+' || strings.Contains(line, "+--") {
			table.startRow()
			for column, r := range columnsOf(line) {
				corners[column] = corners[column] || r == '+'
			}
		}
		pieces := splitColumns(line, func(column int, r, _ rune) bool { return corners[column] && (r == '|' || r == '+') })
		for i, piece := range pieces {
			pieces[i] = piece[1:]
			if strings.Trim(pieces[i], "-=") == "" { // a border, which may end beside a cell that spans rows
				pieces[i] = ""
			}
		}
		if last := len(pieces) - 1; pieces[last] == "" {
			pieces = pieces[:last]
		}
		if strings.Trim(line, "+-=") != "" {
			table.extend(pieces)
		}
	}
	p.addDrawn(table)
	return count
}

// simpleTable ends at a border before a blank line. With none, its first line is taken for a rule.
func (p *rstParser) simpleTable(lines []string) int {
	border := lines[0]
	count := 2
	for count <= len(lines) && (!simpleBorder.MatchString(lines[count-1]) || count < len(lines) && lines[count] != "") {
		count++
	}
	if count > len(lines) {
		return 1
	}
	startsCell := func(column int, _, previous rune) bool {
		return previous == ' ' && column < len(border) && strings.HasPrefix(border[column-1:], " =")
	}
	var table drawnTable
	for _, line := range lines[:count] {
		if simpleBorder.MatchString(line) || strings.Contains(line, "---") && strings.Trim(line, "- ") == "" {
			table.startRow()
			continue
		}
		pieces := splitColumns(line, startsCell)
		if len(pieces) > 0 && strings.TrimSpace(pieces[0]) != "" {
			table.startRow()
		}
		table.extend(pieces)
	}
	p.addDrawn(table)
	return count
}

// listTable reads a list of rows, each a list of cells.
func (p *rstParser) listTable(body []string) {
	var table drawnTable
	for _, row := range itemsOf(body) {
		table = append(table, itemsOf(row))
	}
	p.addDrawn(table)
}

func itemsOf(lines []string) (items [][]string) {
	for len(lines) > 0 {
		count := 1 + indented(lines[1:])
		marker := bullet.FindString(lines[0])
		item := slices.Clone(lines[:count])
		item[0] = strings.TrimRight(strings.Repeat(" ", len([]rune(marker)))+item[0][len(marker):], " ")
		if strings.Join(lines[:count], "") != "" {
			items = append(items, dedent(item))
		}
		lines = lines[count:]
	}
	return items
}

// splitColumns starts a piece at the line's start, and wherever else it is told to.
func splitColumns(line string, starts func(column int, r, previous rune) bool) (pieces []string) {
	var piece []rune
	for column, r := range columnsOf(line) {
		if len(piece) > 0 && column > 0 && starts(column, r, piece[len(piece)-1]) {
			pieces = append(pieces, string(piece))
			piece = nil
		}
		piece = append(piece, r)
	}
	if len(piece) > 0 {
		pieces = append(pieces, string(piece))
	}
	return pieces
}

// columnsOf gives each character with the column in which an editor shows it.
func columnsOf(line string) func(yield func(column int, r rune) bool) {
	return func(yield func(int, rune) bool) {
		column := 0
		for _, r := range line {
			if !yield(column, r) {
				return
			}
			switch kind := width.LookupRune(r).Kind(); {
			case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
				column += 2
			case !unicode.Is(unicode.Mn, r):
				column++
			}
		}
	}
}
