// Package table writes tables in which a user's names stay text, whatever marks they hold.
package table

import (
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/forage/forage/internal/display"
)

// OneLine makes a name fit a cell of plain text.
func OneLine(text string) string { return display.Printable(strings.Join(strings.Fields(text), " ")) }

// Text aligns cells that have been through OneLine.
func Text(rows [][]string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = columns.Write([]byte(strings.Join(row, "\t") + "\n")) // to memory
	}
	_ = columns.Flush()
	return text.String()
}

var markdownMarks = regexp.MustCompile("[][\\\\`*_<>|&~$]")

// InMarkdown makes a name fit a cell of Markdown.
func InMarkdown(text string) string { return markdownMarks.ReplaceAllString(OneLine(text), `\$0`) }

// Markdown lays out cells whose names have been through InMarkdown. The first row is the header.
func Markdown(rows [][]string) string {
	var text strings.Builder
	rule := slices.Repeat([]string{"---"}, len(rows[0]))
	for _, row := range slices.Concat(rows[:1], [][]string{rule}, rows[1:]) {
		text.WriteString("| " + strings.Join(row, " | ") + " |\n")
	}
	return text.String()
}

// InCSV puts an apostrophe before what a spreadsheet would take for the start of a formula.
func InCSV(text string) string {
	if strings.IndexAny(strings.TrimLeft(text, " "), "=+-@\t\r\n") == 0 {
		return "'" + text
	}
	return text
}
