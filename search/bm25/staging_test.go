package bm25

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

// builtButNotPublished returns the staging folder of a build of two batches, unlocked as after a kill.
func builtButNotPublished(t *testing.T, dir string) (*staging, manifest) {
	s, err := stage(dir)
	check(t, err)
	o := BuildOptions{Analyzer: "english", Merging: func(int64, int64) {}, batchBytes: 1}
	b := builder{BuildOptions: o, dir: s.dir, analyzer: analyzers[o.Analyzer]}
	m, err := b.build(t.Context(), texts("one", "two"))
	check(t, err)
	check(t, s.lock.Close())
	return s, m
}

func TestABuildKilledInMidMoveIsResumed(t *testing.T) {
	const secondSegment = "documents-00001.zap"
	files := []string{segmentFile, secondSegment, dictionaryFile, postingsFile}
	for moved := range len(files) + 1 {
		dir := t.TempDir()
		s, m := builtButNotPublished(t, dir)
		check(t, writeJSON(filepath.Join(s.dir, manifestFile), m))
		before, err := os.Open(filepath.Join(s.dir, segmentFile)) // held open, so that no new file can have its inode
		check(t, err)
		defer before.Close()
		for _, name := range files[:moved] {
			check(t, os.Rename(filepath.Join(s.dir, name), filepath.Join(dir, name)))
		}

		_, err = Build(t.Context(), dir, texts("one", "two"), BuildOptions{batchBytes: 1})
		check(t, err)
		want := []string{segmentFile, secondSegment, manifestFile, postingsFile, dictionaryFile}
		if names := namesIn(t, dir); !slices.Equal(names, want) || ids(t, open(t, dir), "two", 1) != "1" {
			t.Errorf("after %d moves: the index holds %q", moved, names)
		}
		old, _ := before.Stat()
		if now, _ := os.Stat(filepath.Join(dir, segmentFile)); !os.SameFile(old, now) {
			t.Errorf("after %d moves: a finished batch was built again", moved)
		}
	}
}

func TestTheManifestIsPublishedLast(t *testing.T) {
	dir := t.TempDir()
	s, m := builtButNotPublished(t, dir)
	m.Parts = append(m.Parts, m.Parts[0]) // whose second move fails
	wantError(t, s.publish(m), "no such file")
	if slices.Contains(namesIn(t, dir), manifestFile) || !s.holds(manifestFile) {
		t.Errorf("the unfinished index holds %q", namesIn(t, dir))
	}
}

func TestAnIndexThatArrivesDuringABuildIsLeftAlone(t *testing.T) {
	dir := t.TempDir()
	s, m := builtButNotPublished(t, dir)
	check(t, os.CopyFS(dir, os.DirFS(build(t, texts("another")))))
	wantError(t, s.publish(m), "is not empty")

	_, err := Build(t.Context(), dir, texts("one", "two"), BuildOptions{})
	wantError(t, err, "is not empty")
	if got := ids(t, open(t, dir), "another", 1); got != "0" {
		t.Errorf("found %q", got)
	}
}

func TestTheStagingFolderIsWhereEarlierReleasesLeftIt(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "new", "index")
	s, _ := builtButNotPublished(t, dir)
	sum := sha256.Sum256([]byte(dir))
	if want := fmt.Sprintf("%s/.unfinished-index-%x", root, sum[:4]); s.dir != want {
		t.Errorf("got %s, want %s", s.dir, want)
	}
}
