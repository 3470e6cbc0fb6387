package hub

import (
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestDataIsCachedAndPinned(t *testing.T) {
	const file, name = "nq/dev/0.parquet", "hf://datasets/acme/quiz/nq/dev/0.parquet"
	h := newHub(t)
	h.files[file] = "old rows"
	expect := func(name, commit, content string, sent ...string) (pinned string) {
		t.Helper()
		path, pinned, err := Data(t.Context(), name, io.Discard)
		wantPath := filepath.Join(h.home, "hub/datasets--acme--quiz/snapshots", commit, file)
		if err != nil || path != wantPath || pinned != "hf://datasets/acme/quiz@"+commit+"/"+file {
			t.Fatalf("%s: got %s, %s, %v", name, path, pinned, err)
		}
		expectFile(t, path, content)
		h.expectSent(t, sent...)
		return pinned
	}
	pinned := expect(name, commit1, "old rows", file)
	expect("hf://datasets/acme/quiz@refs/pr/1/"+file, commit1, "old rows")
	expect("hf://datasets/acme/quiz@refs%2Fpr%2F1/"+file, commit1, "old rows")

	h.commit, h.files[file] = commit2, "new rows"
	expect(pinned, commit1, "old rows")
	expect(name, commit2, "new rows", file)
	h.Close()
	expect(name, commit2, "new rows")
}

func TestDataErrors(t *testing.T) {
	h := newHub(t)
	expect := func(name, want string) {
		if _, _, err := Data(t.Context(), name, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
	expect("hf://datasets/acme/quiz", "does not name one file")
	expect("hf://acme/quiz/dev.jsonl", "does not name one file")
	expect("hf://datasets/acme/quiz/../dev.jsonl", "does not name one file")
	expect("hf://datasets/acme/quiz/dev.jsonl", "has no file dev.jsonl")
	expect("hf://datasets/acme/other/dev.jsonl", "if the dataset is private")
	h.gate = "token"
	expect("hf://datasets/acme/quiz/README.md", "accept its terms at "+h.URL+"/datasets/acme/quiz")
	t.Setenv("TRANSFORMERS_OFFLINE", "1")
	expect("hf://datasets/acme/quiz/README.md", "not in the cache, and TRANSFORMERS_OFFLINE")
}

func TestListing(t *testing.T) {
	h := newHub(t)
	h.files = map[string]string{"dev/0.parquet": "rows", "dev/1.parquet": "more"}
	expect := func(files ...string) Listing {
		t.Helper()
		got, err := List(t.Context(), "hf://datasets/acme/quiz/dev/", io.Discard)
		slices.Sort(got.Files)
		if err != nil || got.Root != "hf://datasets/acme/quiz@"+commit1+"/" || got.Path != "dev" || !slices.Equal(got.Files, files) {
			t.Fatalf("got %+v and %v", got, err)
		}
		return got
	}
	listing := expect("dev/0.parquet", "dev/1.parquet")
	if _, _, err := Data(t.Context(), listing.Root+"dev/1.parquet", io.Discard); err != nil {
		t.Fatal(err)
	}
	h.Close()
	expect("dev/1.parquet")
}
