package memo

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func gives(value string) func() (string, error) { return func() (string, error) { return value, nil } }

func files(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "*", "*"))
	return paths
}

func TestOnlyValuesAreKeptAndOnlyInAFolder(t *testing.T) {
	dir, broken := filepath.Join(t.TempDir(), "new"), errors.New("broken")
	if _, _, err := Do(dir, "a", func() (string, error) { return "half", broken }); !errors.Is(err, broken) {
		t.Fatal(err)
	}
	for i, c := range []struct {
		dir, key, computed, want string
		stored                   bool
	}{
		{dir, "a", "1", "1", false}, {dir, "a", "2", "1", true}, {dir, "b", "3", "3", false},
		{"", "a", "4", "4", false}, {"", "a", "5", "5", false},
	} {
		if got, stored, err := Do(c.dir, c.key, gives(c.computed)); got != c.want || stored != c.stored || err != nil {
			t.Errorf("call %d: %q, %v, %v", i, got, stored, err)
		}
	}
}

func TestTheStoredFormat(t *testing.T) {
	dir := t.TempDir()
	if _, _, err := Do(dir, 1, gives("one")); err != nil {
		t.Fatal(err)
	}
	contents, err := os.ReadFile(filepath.Join(dir, "6b", "6b86b273ff34fce19d6b804eff5a3f5747ada4eaa22f1d49c01e52ddb7875b4b.json"))
	if string(contents) != `{"version":1,"value":"one"}`+"\n" {
		t.Errorf("%q, %v", contents, err)
	}
}

func TestABadEntryIsNamed(t *testing.T) {
	dir := t.TempDir()
	if _, _, err := Do(dir, "a", gives("1")); err != nil {
		t.Fatal(err)
	}
	path := files(dir)[0]
	for contents, want := range map[string]string{
		``: "damaged", `{"version":1,"val`: "damaged", `{"version":1}`: "damaged", `{"version":1,"value":3}`: "damaged",
		`{"version":2,"value":[]}`: "version 2",
	} {
		if err := os.WriteFile(path, []byte(contents), 0o644); err != nil {
			t.Fatal(err)
		}
		_, _, err := Do(dir, "a", gives("2"))
		if err == nil || !strings.Contains(err.Error(), path) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", contents, err)
		}
	}
	if _, _, err := Do(path, "a", gives("2")); err == nil {
		t.Error("a file passed for a folder")
	}
}

func TestCallersWithOneKeyNeitherWaitNorClash(t *testing.T) {
	const callers = 16
	dir := t.TempDir()
	var computing, all sync.WaitGroup
	computing.Add(callers)
	for i := range callers {
		all.Go(func() {
			_, _, err := Do(dir, "a", func() (string, error) {
				computing.Done()
				computing.Wait()
				return strings.Repeat("x", 1000*i), nil
			})
			if _, stored, errAgain := Do(dir, "a", gives("")); err != nil || errAgain != nil || !stored {
				t.Error(err, errAgain, stored)
			}
		})
	}
	all.Wait()
	if left := files(dir); len(left) != 1 {
		t.Error(left)
	}
}
