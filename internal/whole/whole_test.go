package whole_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/forage/forage/internal/whole"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start works in a new folder with these entries, in the form that tree gives.
func start(t *testing.T, entries string) {
	t.Chdir(t.TempDir())
	for entry := range strings.FieldsSeq(entries) {
		path, text, isFile := strings.Cut(entry, "=")
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if isFile {
			check(t, os.WriteFile(path, []byte(text), 0o644))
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
	check(t, err)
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
		{"after a kill", ".out.partial/lock= .out.partial/new/b=torn", "out", nil, "out/ out/a=new", ""},
		{"a failure", "", "out", full, "", "disk full"},
		{"a failure in an empty folder", "out/", "out", full, "out/", "disk full"},
		{"a folder in use", "out/a=old", "out", nil, "out/ out/a=old", "out is not empty"},
		{"a folder in use, by a detour", "out/a=old", "missing/../out", nil, "out/ out/a=old", "out is not empty"},
		{"a file", "out=old", "out", nil, "out=old", "out already exists"},
		{"no name", "a=old", "", nil, "a=old", "the output path is empty"},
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

func TestASecondWriterOfAFolderIsRefused(t *testing.T) {
	for _, before := range []string{"", "out/"} {
		start(t, before)
		writing := func(text string) func(string) error {
			return func(staging string) error { return os.WriteFile(filepath.Join(staging, "a"), []byte(text), 0o644) }
		}
		var second error
		check(t, whole.Dir("out", func(staging string) error {
			err := writing("first")(staging)
			second = whole.Dir("out", writing("second"))
			return err
		}))
		expect(t, second, "out is being written by another process", "out/ out/a=first")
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

func TestWritersOfOnePathNeitherFailNorMix(t *testing.T) {
	start(t, "")
	const size = 1 << 16
	var writers sync.WaitGroup
	for _, letter := range strings.Split("abcdefgh", "") {
		writers.Go(func() {
			for range 10 {
				if err := whole.Replace("a", []byte(strings.Repeat(letter, size))); err != nil {
					t.Error(err)
				}
				text, err := os.ReadFile("a")
				if err != nil || len(text) != size || strings.Trim(string(text), string(text[:1])) != "" {
					t.Errorf("read %d bytes that are not one writer's: %v", len(text), err)
				}
			}
		})
	}
	writers.Wait()
	expect(t, whole.Replace("a", []byte("last")), "", "a=last")
}

func TestFinish(t *testing.T) {
	start(t, "a=old a.incomplete=new")
	expect(t, whole.Finish("a.incomplete", "a"), "", "a=new")

	check(t, os.Symlink("../a", "link")) // which leads nowhere until it has moved
	check(t, os.Mkdir("in", 0o755))
	expect(t, whole.Finish("link", "in/b"), "", "a=new in/ in/b=new")
}

func TestPublish(t *testing.T) {
	for _, c := range []struct{ name, before, dir, names, after, err string }{
		{"a new folder", "", "in/out/", "b a", "in/ in/out/ in/out/a=1 in/out/b=2 work/ work/c=3", ""},
		{"an empty folder", "out/", "out", "b a", "out/ out/a=1 out/b=2 work/ work/c=3", ""},
		{"after a kill", "work/.partial/d=torn", "out", "b a", "out/ out/a=1 out/b=2 work/ work/c=3", ""},
		{"a failure", "", "out", "b d a", "work/ work/.partial/ work/.partial/b=2 work/a=1 work/c=3", "no such file"},
		{"a failure in a folder", "out/b/", "out", "c b a", "out/ out/b/ out/c=3 work/ work/a=1 work/b=2", "out/b"},
	} {
		t.Run(c.name, func(t *testing.T) {
			start(t, "work/a=1 work/b=2 work/c=3 "+c.before)
			expect(t, whole.Publish("work", c.dir, strings.Fields(c.names)), c.err, c.after)
		})
	}
}

func TestWithdraw(t *testing.T) {
	start(t, "out/a=1 out/mine=2 work/b=3")
	expect(t, whole.Withdraw("work", "out", []string{"a"}), "", "out/ out/mine=2 work/ work/a=1 work/b=3")
}

func TestDiscard(t *testing.T) {
	start(t, ".out.partial/b=torn other=kept out/a=old")
	expect(t, whole.Discard("out"), "", "other=kept")
}

func TestSweep(t *testing.T) {
	start(t, "[x]/in/.a1.partial/b=torn [x]/in/.a2.WRITER.partial=torn [x]/in/.b.partial=other [x]/in/a1=whole")
	expect(t, whole.Sweep("[x]", "*/a"), "", "[x]/ [x]/in/ [x]/in/.b.partial=other [x]/in/a1=whole")
}
