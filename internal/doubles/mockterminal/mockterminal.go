// Package mockterminal works out what a terminal would show, for tests.
package mockterminal

import (
	"regexp"
	"strings"
)

var piece = regexp.MustCompile(`(?s)\x1b\[[?0-9]*[A-Za-z]|.`)

// Lines returns what is left on a terminal of so many columns that has been sent the output, with its history.
// It knows only the commands that bars use, and shows any other as text.
func Lines(output string, columns int) (lines []string) {
	rows, row, column, wraps := [][]rune{nil}, 0, 0, true
	newLine := func() {
		row, column = row+1, 0
		if row == len(rows) {
			rows = append(rows, nil)
		}
	}
	for _, p := range piece.FindAllString(output, -1) {
		switch p {
		case "\r":
			column = 0
		case "\n":
			newLine()
		case "\x1b[A":
			row = max(row-1, 0)
		case "\x1b[?7l", "\x1b[?7h":
			wraps = p == "\x1b[?7h"
		case "\x1b[K":
			rows[row] = rows[row][:min(column, len(rows[row]))]
		case "\x1b[J":
			if row == 0 && column == 0 { // as tmux does
				lines = append(lines, string(rows[0]))
			}
			rows = append(rows[:row], rows[row][:min(column, len(rows[row]))])
		default:
			if column >= columns && wraps {
				newLine()
			}
			letters, at := []rune(p), min(column, columns-1)
			after := rows[row][min(at+len(letters), len(rows[row])):]
			rows[row] = append(append(rows[row][:at:at], letters...), after...)
			column = at + len(letters)
		}
	}
	for _, letters := range rows {
		lines = append(lines, string(letters))
	}
	return strings.Split(strings.TrimRight(strings.Join(lines, "\n"), "\n"), "\n")
}
