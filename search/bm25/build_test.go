package bm25

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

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
	return buildWith(t, documents, BuildOptions{})
}

func buildWith(t testing.TB, documents corpus, o BuildOptions) (dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "index")
	_, err := Build(t.Context(), dir, documents, o)
	check(t, err)
	return dir
}

func open(t testing.TB, dir string) *Index { return openWith(t, dir, Defaults()) }

func openWith(t testing.TB, dir string, o Options) *Index {
	t.Helper()
	index, err := Open(dir, o)
	check(t, err)
	t.Cleanup(func() { check(t, index.Close()) })
	return index
}

const segmentFile = "documents-00000.zap"

func namesIn(t *testing.T, dir string) (names []string) {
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
		count, err := Build(t.Context(), dir, texts("one", "two"), BuildOptions{})
		if err != nil || count != 2 || open(t, dir).Len() != 2 {
			t.Errorf("%s: got %d, %v", dir, count, err)
		}
		if names := namesIn(t, dir); !slices.Equal(names, []string{segmentFile, manifestFile, postingsFile, dictionaryFile}) {
			t.Errorf("%s holds %q", dir, names)
		}
	}
}

func TestBuildOverwritesNothing(t *testing.T) {
	dir := build(t, texts("one"))
	_, err := Build(t.Context(), dir, texts("one", "two"), BuildOptions{})
	wantError(t, err, "is not empty")
	_, err = Build(t.Context(), filepath.Join(dir, manifestFile), texts("one", "two"), BuildOptions{})
	wantError(t, err, "not a directory")
	if open(t, dir).Len() != 1 {
		t.Error("the index was replaced")
	}
}

func TestIndexIsAbsentUntilWhole(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "index")
	_, err := Build(t.Context(), dir, texts("one", "two"), BuildOptions{batchBytes: 1, Merging: func(int64, int64) {
		if _, err := os.Stat(dir); err == nil {
			t.Error("the folder exists during the build")
		}
		_, err := Build(t.Context(), dir, texts("a rival"), BuildOptions{})
		wantError(t, err, "another index is being built")
	}})
	check(t, err)
	if open(t, dir).Len() != 2 {
		t.Error("the rival disturbed the build")
	}
}

func TestABuildResumesFromTheBatchesThatStillMatch(t *testing.T) {
	root := t.TempDir()
	o := BuildOptions{batchBytes: 1}
	dir := filepath.Join(root, "index")
	_, err := Build(t.Context(), dir, func(yield func(search.Document, error) bool) {
		texts("kept", "torn", "kept too", "a longer text that is changed", "after the change", "dropped")(yield)
		yield(search.Document{}, errors.New("bad row"))
	}, o)
	wantError(t, err, "bad row (the work so far is kept in")
	staged := filepath.Join(root, namesIn(t, root)[0])
	long := time.Unix(1e9, 0)
	for _, name := range namesIn(t, staged) {
		check(t, os.Chtimes(filepath.Join(staged, name), long, long))
	}
	check(t, os.Truncate(filepath.Join(staged, "batch-00001.run"), 5))

	corrected := texts("kept", "torn", "kept too", "changed", "after the change")
	_, err = Build(t.Context(), dir, corrected, o)
	check(t, err)
	fresh := buildWith(t, corrected, o)
	var reused []string
	for _, name := range []string{postingsFile, dictionaryFile} { // bleve's files differ from build to build
		got, _ := os.ReadFile(filepath.Join(dir, name))
		if want, err := os.ReadFile(filepath.Join(fresh, name)); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s differs from that of an unbroken build: %v", name, err)
		}
	}
	x := open(t, dir)
	for i := range 5 {
		got, err := x.Document(i)
		if want, _ := open(t, fresh).Document(i); err != nil || got != want {
			t.Errorf("got %v and %v, want %v", got, err, want)
		}
	}
	for _, name := range namesIn(t, dir) {
		if info, _ := os.Stat(filepath.Join(dir, name)); info.ModTime().Equal(long) {
			reused = append(reused, name)
		}
	}
	if !slices.Equal(reused, []string{segmentFile, "documents-00002.zap"}) || len(namesIn(t, root)) != 1 {
		t.Errorf("reused %q, and left %q", reused, namesIn(t, root))
	}
}

func TestVersion1Opens(t *testing.T) {
	x := open(t, "testdata/version1")
	hits, err := x.Search(t.Context(), "rivers of Bath", 3)
	check(t, err)
	// What version 1 itself returned.
	bath := search.Document{ID: "7", Title: "Bath", Text: "Bath is on the river Avon."}
	if len(hits) != 2 || hits[0].Document != bath || math.Abs(hits[0].Score-0.9120669753641865) > 1e-10 {
		t.Errorf("got %v", hits)
	}
}

// The fixture is never made again.
func TestOnlyABareTitleMakesVersion3(t *testing.T) {
	bare := search.Document{ID: "7", Title: "Bath", Text: "Bath is on the river Avon.", BareTitle: true}
	quoted := search.Document{ID: "8", Title: "New York", Text: "New York is on the Hudson."}
	fresh, plain := t.TempDir(), t.TempDir()
	_, err := Build(t.Context(), fresh, stream(bare, quoted), BuildOptions{})
	check(t, err)
	for _, dir := range []string{fresh, "testdata/version3"} {
		x := open(t, dir)
		hits, err := x.Search(t.Context(), "Bath by the Avon or the Hudson", 3)
		if err != nil || len(hits) != 2 || hits[0].Document != bare || hits[1].Document != quoted || x.manifest.Version != 3 {
			t.Errorf("%s is of version %d, and gave %v and %v", dir, x.manifest.Version, hits, err)
		}
	}
	_, err = Build(t.Context(), plain, stream(quoted), BuildOptions{})
	check(t, err)
	if version := open(t, plain).manifest.Version; version != 2 {
		t.Errorf("an index with no bare title is of version %d", version)
	}
}

// The fixture is never made again.
func TestASourceMakesVersion4(t *testing.T) {
	bare := search.Document{ID: "7", Title: "Bath", Text: "Bath is on the river Avon.", BareTitle: true}
	cut := search.Document{ID: "towns/york.html#1", Title: "York: Rivers", Text: "York is on the Ouse.", Source: "towns/york.html"}
	for _, dir := range []string{buildWith(t, stream(bare, cut), BuildOptions{}), "testdata/version4"} {
		x := open(t, dir)
		hits, err := x.Search(t.Context(), "Bath by the Avon or the Ouse", 3)
		check(t, err)
		if len(hits) != 2 || hits[0].Document != bare || hits[1].Document != cut || x.manifest.Version != 4 || !x.HasBareTitles() {
			t.Errorf("%s is of version %d, and gave %v", dir, x.manifest.Version, hits)
		}
	}
	with := open(t, buildWith(t, stream(cut), BuildOptions{}))
	cut.Source = ""
	without := open(t, buildWith(t, stream(cut), BuildOptions{}))
	if with.HasBareTitles() || with.Fingerprint() != without.Fingerprint() {
		t.Error("a source changes the identity of a corpus, so a run could not go on with an index that is built anew")
	}
}

func TestAResumedBuildKeepsNoOldSource(t *testing.T) {
	dir, o := filepath.Join(t.TempDir(), "index"), BuildOptions{batchBytes: 1}
	first, second := search.Document{ID: "1", Text: "a", Source: "old"}, search.Document{ID: "2", Text: "b"}
	_, err := Build(t.Context(), dir, func(yield func(search.Document, error) bool) {
		stream(first, second)(yield)
		yield(search.Document{}, errors.New("bad row"))
	}, o)
	wantError(t, err, "the work so far is kept")
	first.Source = "new"
	_, err = Build(t.Context(), dir, stream(first, second), o)
	check(t, err)
	if got, err := open(t, dir).Document(0); err != nil || got != first {
		t.Errorf("got %v and %v", got, err)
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
			if yield(search.Document{}, nil) {
				yield(search.Document{}, errors.New("bad row"))
			}
		}, "bad row"},
		{func(yield func(search.Document, error) bool) {
			yield(search.Document{Text: "one"}, nil)
			cancel()
		}, "context canceled"},
	} {
		root := t.TempDir()
		for _, dir := range []string{root, filepath.Join(root, "new", "index")} {
			_, err := Build(ctx, dir, c.documents, BuildOptions{})
			wantError(t, err, c.want)
			if names := namesIn(t, root); names != nil {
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
		{manifestFile, replace(`"version": 2`, `"version": 5`), "upgrade Forage"},
		{postingsFile, replace("\x01", "\x02"), "is damaged"},
		{dictionaryFile, halve, "is damaged"},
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
		x, err := Open(dir, Defaults())
		if err == nil {
			_, err = x.Search(t.Context(), "one", 1)
			check(t, x.Close())
		}
		wantError(t, err, c.want)
	}
	_, err := Open(filepath.Join(t.TempDir(), "absent"), Defaults())
	wantError(t, err, "no index at")
}
