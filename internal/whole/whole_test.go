package whole_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forage/forage/internal/whole"
)

// start works in a new folder with these entries, in the form that tree gives.
func start(t *testing.T, entries string) {
	t.Chdir(t.TempDir())
	for entry := range strings.FieldsSeq(entries) {
		path, text, isFile := strings.Cut(entry, "=")
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if isFile {
			err = errors.Join(err, os.WriteFile(path, []byte(text), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

// tree lists the working folder, as "folder/" and "file=contents".
func tree(t *testing.T) string {
	var entries []string
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			entries = append(entries, path+"/")
			return err
		}
		text, err := os.ReadFile(path)
		entries = append(entries, path+"="+string(text))
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return strings.Join(entries[1:], " ")
}

func expect(t *testing.T, err error, wantError, wantTree string) {
	t.Helper()
	if (err == nil) != (wantError == "") || err != nil && !strings.Contains(err.Error(), wantError) {
		t.Errorf("got error %v, want %q", err, wantError)
	}
	if got := tree(t); got != wantTree {
		t.Errorf("left %q, want %q", got, wantTree)
	}
}

func TestDir(t *testing.T) {
	full := errors.New("disk full")
	for _, c := range []struct {
		name, before, dir string
		failure           error
		after, err        string
	}{
		{"a new folder", "", "runs/out/", nil, "runs/ runs/out/ runs/out/a=new", ""},
		{"an empty folder", "out/", "out", nil, "out/ out/a=new", ""},
		{"the working folder", "", ".", nil, "a=new", ""},
		{"after a kill", ".out.partial/b=torn", "out", nil, "out/ out/a=new", ""},
		{"a failure", "", "out", full, "", "disk full"},
		{"a failure in an empty folder", "out/", "out", full, "out/", "disk full"},
		{"a folder in use", "out/a=old", "out", nil, "out/ out/a=old", "out is not empty"},
		{"a folder in use, by a detour", "out/a=old", "missing/../out", nil, "out/ out/a=old", "out is not empty"},
		{"a file", "out=old", "out", nil, "out=old", "out already exists"},
		{"no name", "a=old", "", nil, "a=old", "name is empty"},
	} {
		t.Run(c.name, func(t *testing.T) {
			start(t, c.before)
			err := whole.Dir(c.dir, func(staging string) error {
				err := os.WriteFile(filepath.Join(staging, "a"), []byte("new"), 0o644)
				if text, _ := os.ReadFile(filepath.Join(c.dir, "a")); string(text) == "new" {
					t.Error("the file appeared before the folder was whole")
				}
				return errors.Join(err, c.failure)
			})
			expect(t, err, c.err, c.after)
		})
	}
}

func TestReplace(t *testing.T) {
	for _, c := range []struct{ name, before, after, err string }{
		{"a new file", "", "in/ in/a=new", ""},
		{"an old file", "in/a=something-longer", "in/ in/a=new", ""},
		{"a folder", "in/a/", "in/ in/a/", "in/a is a folder"},
	} {
		t.Run(c.name, func(t *testing.T) {
			start(t, c.before)
			expect(t, whole.Replace("in/a", []byte("new")), c.err, c.after)
		})
	}
}
