// Package golden holds files that tests write from the code, and keeps them current.
package golden

import (
	"os"
	"slices"
	"strings"
	"testing"
)

// Check fails unless a file holds this text. Under make generate it writes the text there instead.
func Check(t *testing.T, path, text string) {
	t.Helper()
	if os.Getenv("FORAGE_GENERATE") != "" {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	stored := Read(t, path)
	if stored != text {
		lacking, extra := missing(text, stored), missing(stored, text)
		t.Errorf("%s is out of date: run make generate. It lacks %q, and should not have %q", path, lacking, extra)
	}
}

// CheckGrowing is Check for a sorted list of lines, which make generate may add to and never takes from.
func CheckGrowing(t *testing.T, path string, lines []string) {
	t.Helper()
	var text strings.Builder
	for _, line := range slices.Compact(slices.Sorted(slices.Values(lines))) {
		text.WriteString(line + "\n")
	}
	if gone := missing(Read(t, path), text.String()); len(gone) > 0 {
		t.Errorf("%s promises these, which are gone or have changed:\n%s", path, strings.Join(gone, "\n"))
		return
	}
	Check(t, path, text.String())
}

// Read returns a file's text.
func Read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// missing returns the lines of one text that another lacks.
func missing(text, from string) []string {
	present := strings.Split(from, "\n")
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return slices.Contains(present, line) })
}
