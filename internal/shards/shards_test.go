package shards

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/forage/forage/internal/hub"
)

func TestFind(t *testing.T) {
	t.Chdir(t.TempDir())
	const a, b, test = "d/train-00000-of-00002-1f.parquet", "d/train-00001-of-00002-e3.parquet", "d/test-00000-of-00001.parquet"
	for _, file := range []string{
		a, b, test, "duck/data_0.parquet", "duck/data_1.parquet", "duck/README.md", "duck/info.json", "duck/.old/x.parquet",
		"torn/train-00001-of-00003.parquet", "q[1].jsonl", "hops/2wiki_dev.jsonl", "hops/2wiki_train.jsonl",
		"stale/a-000-of-001.parquet", "stale/a-000-of-002.parquet", "stale/a-001-of-002.parquet",
	} {
		if err := os.MkdirAll(filepath.Dir(file), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for names, want := range map[string]string{
		a + " " + b + " " + test: "d/train-*.parquet [" + a + " " + b + "]; " + test + " [" + test + "]; ",
		"d/train-*":              "d/train-* [" + a + " " + b + "]; ",
		"duck":                   "duck [duck/data_0.parquet duck/data_1.parquet]; ",
		"duck/data_0.parquet duck/data_1.parquet": "duck/data_0.parquet [duck/data_0.parquet]; duck/data_1.parquet [duck/data_1.parquet]; ",
		"q[1].jsonl":                "q[1].jsonl [q[1].jsonl]; ",
		"d":                         "d holds several data sets, such as d/test-*.parquet and d/train-*.parquet",
		"torn/*.parquet":            "torn/*.parquet has only 1 of its 3 shards",
		"torn/*001-of*":             "torn/*001-of* [torn/train-00001-of-00003.parquet]; ",
		"d/*.parquet":               "d/*.parquet holds several data sets",
		"stale":                     "stale has 3 shards, but stale/a-000-of-001.parquet is one of 1",
		"torn":                      "torn has only 1 of its 3 shards",
		"hops":                      "hops holds several data sets, such as hops/*wiki_dev.jsonl and hops/*wiki_train.jsonl",
		"2024.parquet 2025.parquet": "2024.parquet [2024.parquet]; 2025.parquet [2025.parquet]; ",
		"d/dev*":                    "d/dev* stands for no data file",
	} {
		sets, err := Find(t.Context(), io.Discard, strings.Fields(names)...)
		got := ""
		for _, set := range sets {
			got += fmt.Sprint(set.Name, " ", Paths(set), "; ")
			again, err := Find(t.Context(), io.Discard, set.Pinned...)
			if err != nil || len(again) != 1 || len(again[0].Files) != len(set.Files) {
				t.Errorf("%s is found again as %v, with %v", set.Name, again, err)
			}
		}
		if got != want && !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("%s gave %q and %v, want %q", names, got, err, want)
		}
	}
	if IsFolderOfProse("duck") || IsFolderOfProse("hops") {
		t.Error("a folder of shards is taken for one of prose")
	}
}

func TestChoosingOnTheHub(t *testing.T) {
	for path, want := range map[string]string{
		"nq":             "[nq/0000.parquet nq/0001.parquet]",
		"n?/*1.parquet":  "[nq/0001.parquet]",
		"nq-open/LATEST": "[nq-open/LATEST]",
		"":               "holds several data sets",
	} {
		files := []string{"README.md", "nq/0001.parquet", "nq/0000.parquet", "nq-open/0000.parquet", "nq-open/LATEST"}
		got, err := chooseInListing("quiz/"+path, hub.Listing{Path: path, Files: files})
		if !strings.Contains(fmt.Sprint(got, err), want) {
			t.Errorf("%q gave %q and %v, want %s", path, got, err, want)
		}
	}
}

func TestShardsOnTheHubAreOneSet(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_HUB_OFFLINE", "1")
	commit := strings.Repeat("1", 40)
	dev := "snapshots/" + commit + "/dev/"
	for file, text := range map[string]string{"refs/main": commit, dev + "0000.parquet": "a", dev + "0001.parquet": "b"} {
		path := filepath.Join(cache, "datasets--acme--quiz", file)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, ending := range []string{"", "/dev", "/dev/", "/dev/*.parquet"} {
		sets, err := Find(t.Context(), io.Discard, "hf://datasets/acme/quiz"+ending)
		if err != nil || len(sets) != 1 || len(sets[0].Files) != 2 {
			t.Errorf("%q gave %v and %v", ending, sets, err)
		}
	}
}
