package bm25

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/forage/forage/search"
)

type corpus = iter.Seq2[search.Document, error]

func stream(documents ...search.Document) corpus {
	return func(yield func(search.Document, error) bool) {
		for _, document := range documents {
			if !yield(document, nil) {
				return
			}
		}
	}
}

// texts makes documents whose ids are their positions.
func texts(texts ...string) corpus {
	documents := make([]search.Document, len(texts))
	for i, text := range texts {
		documents[i] = search.Document{ID: strconv.Itoa(i), Text: text}
	}
	return stream(documents...)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func build(t testing.TB, documents corpus) (dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "index")
	_, err := Build(t.Context(), dir, documents)
	check(t, err)
	return dir
}

func open(t testing.TB, dir string) *Index {
	t.Helper()
	index, err := Open(dir)
	check(t, err)
	t.Cleanup(func() { check(t, index.Close()) })
	return index
}

func list(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestBuildIntoNewOrEmptyFolders(t *testing.T) {
	link := filepath.Join(t.TempDir(), "link")
	check(t, os.Symlink(t.TempDir(), link))
	t.Chdir(t.TempDir())
	for _, dir := range []string{".", "new/", "deep/er/index", t.TempDir(), link} {
		count, err := Build(t.Context(), dir, texts("one", "two"))
		if err != nil || count != 2 || open(t, dir).Len() != 2 {
			t.Errorf("%s: got %d, %v", dir, count, err)
		}
		if names := list(t, dir); !slices.Equal(names, []string{manifestFile, segmentFile}) {
			t.Errorf("%s holds %q", dir, names)
		}
	}
}

func TestBuildOverwritesNothing(t *testing.T) {
	dir := build(t, texts("one"))
	_, err := Build(t.Context(), dir, texts("one", "two"))
	wantError(t, err, "is not empty")
	_, err = Build(t.Context(), filepath.Join(dir, manifestFile), texts("one", "two"))
	wantError(t, err, "not a directory")
	if open(t, dir).Len() != 1 {
		t.Error("the index was replaced")
	}
}

func TestIndexIsAbsentUntilWhole(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "index")
	_, err := Build(t.Context(), dir, func(yield func(search.Document, error) bool) {
		yield(search.Document{Text: strings.Repeat("x ", batchTerms)}, nil)
		if _, err := os.Stat(dir); err == nil {
			t.Error("the folder exists during the build")
		}
		_, err := Build(t.Context(), dir, texts("a rival", "build"))
		check(t, err)
	})
	wantError(t, err, "another index")
	if open(t, dir).Len() != 2 {
		t.Error("the index that was finished first was replaced")
	}
}

func TestFailedBuildLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for _, c := range []struct {
		documents corpus
		want      string
	}{
		{texts(), "the corpus is empty"},
		{stream(search.Document{ID: "x"}, search.Document{ID: "y"}, search.Document{ID: "x"}), `duplicate id "x": documents 1 and 3`},
		{func(yield func(search.Document, error) bool) {
			_ = yield(search.Document{}, nil) && yield(search.Document{}, errors.New("bad row"))
		}, "bad row"},
		{func(yield func(search.Document, error) bool) {
			yield(search.Document{Text: "one"}, nil)
			cancel()
		}, "context canceled"},
	} {
		root := t.TempDir()
		for _, dir := range []string{root, filepath.Join(root, "new", "index")} {
			_, err := Build(ctx, dir, c.documents)
			wantError(t, err, c.want)
			if names := list(t, root); names != nil {
				t.Errorf("%s: left %q", c.want, names)
			}
		}
	}
}

func TestFingerprint(t *testing.T) {
	index := open(t, build(t, stream(search.Document{ID: "b", Title: "Title", Text: "some text"}, search.Document{ID: "a"})))
	if want := fmt.Sprintf("%x", sha256.Sum256([]byte("1:b5:Title9:some text1:a0:0:"))); index.Fingerprint() != want {
		t.Errorf("got %s, want %s", index.Fingerprint(), want)
	}
}

func TestOpenExplainsWhatIsWrong(t *testing.T) {
	replace := func(old, new string) func([]byte) []byte {
		return func(content []byte) []byte { return bytes.Replace(content, []byte(old), []byte(new), 1) }
	}
	halve := func(content []byte) []byte { return content[:len(content)/2] }
	for _, c := range []struct {
		file string
		edit func([]byte) []byte // nil removes the file
		want string
	}{
		{manifestFile, nil, "no index at"},
		{manifestFile, halve, "is damaged"},
		{manifestFile, replace(`"terms": 2`, `"terms": 3`), "is damaged"},
		{manifestFile, replace(`"version": 1`, `"version": 2`), "upgrade Forage"},
		{segmentFile, nil, "is damaged"},
		{segmentFile, halve, "is damaged"},
		{segmentFile, replace("one", "owe"), "is damaged"},
	} {
		dir := build(t, texts("one", "two"))
		path := filepath.Join(dir, c.file)
		content, err := os.ReadFile(path)
		check(t, err)
		check(t, os.Remove(path))
		if c.edit != nil {
			check(t, os.WriteFile(path, c.edit(content), 0o600))
		}
		_, err = Open(dir)
		wantError(t, err, c.want)
	}
	_, err := Open(filepath.Join(t.TempDir(), "absent"))
	wantError(t, err, "no index at")
}
