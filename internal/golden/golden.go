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
		t.Errorf("%s is out of date: run make generate. It lacks %q, and should not have %q", path, Missing(text, stored), Missing(stored, text))
	}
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

// Missing returns the lines of one text that another lacks.
func Missing(text, from string) []string {
	present := strings.Split(from, "\n")
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return slices.Contains(present, line) })
}
