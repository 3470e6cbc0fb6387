// Package shareddata finds the public data sets that some tests read. They are
// not part of the repository, and lie in ../shared/data beside it.
package shareddata

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// Path returns the path of a file under ../shared/data, such as
// "scifact/corpus.jsonl". It skips the test where that folder is absent, and
// fails it where the folder lacks the file.
func Path(t testing.TB, name string) string {
	t.Helper()
	folder := filepath.Join(repositoryRoot(t), "..", "shared", "data")
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) {
		t.Skipf("needs %s from the public data folder %s, which is absent", name, folder)
	}
	path := filepath.Join(folder, filepath.FromSlash(name))
	if _, err := os.Stat(path); err != nil {
		t.Fatal(err)
	}
	return path
}

// repositoryRoot is the nearest folder at or above the test's that holds go.mod.
func repositoryRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
		parent := filepath.Dir(dir)
		if parent == dir {
			t.Fatal("no go.mod at or above the working directory")
		}
		dir = parent
	}
}
