package search_test

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/forage/forage/search"
)

func TestJudgementLayouts(t *testing.T) {
	want := map[string]search.Relevance{"q1": {"007": 2, "b": 1}}
	for _, content := range []string{
		"query-id\tcorpus-id\tscore\r\nq1\t007\t2\r\nq1\tb\t1\r\nq2\tb\t0\r\n",
		"q1 Q0 007 2\n\nq1 0 b 1\nq1 0 c -1",
		"q1\t007\t2\nq1\tb\t1",
		`{"query-id":"q1","corpus-id":"007","score":"2"} {"query_id":"q1","doc_id":"b","relevance":1.0}`,
	} {
		if got, err := search.ReadJudgements(write(t, content)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", content, got, err)
		}
	}
	for content, want := range map[string]string{
		"q a 1\nq b high": ":2: a judgement needs",
		"q a 1\nq a 2":    ":2: document a already",
		"q a":             ":1: expected",
		"q a 0":           ":1: the file has no judgement with a score above 0",
	} {
		if _, err := search.ReadJudgements(write(t, content)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestMeasure(t *testing.T) {
	hits := []search.Hit{{Document: search.Document{ID: "x"}}, {Document: search.Document{ID: "b"}}, {Document: search.Document{ID: "a"}}}
	ndcg, recall := search.Relevance{"a": 3, "b": 1, "c": 2, "d": 1}.Measure(hits, 3)
	// (1/log2(3) + 3/2) / (3 + 2/log2(3) + 1/2)
	if math.Abs(ndcg-0.447500) > 1e-6 || recall != 0.5 {
		t.Errorf("got %v and %v", ndcg, recall)
	}
}

func FuzzJudgementsAndCorpora(f *testing.F) {
	f.Add("q 0 a 1\n")
	f.Add("query-id\tcorpus-id\tscore\nq\ta\t1")
	f.Add(`{"contents":"\"T\"\nbody"}`)
	path := filepath.Join(f.TempDir(), "file.txt")
	f.Fuzz(func(t *testing.T, content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		judgements, err := search.ReadJudgements(path)
		documents, corpusErr := readCorpus(path)
		for _, err := range []error{err, corpusErr} {
			if err != nil && !strings.HasPrefix(err.Error(), path+":") {
				t.Errorf("%v names no place", err)
			}
		}
		if err == nil && len(judgements) == 0 || corpusErr == nil && len(documents) == 0 {
			t.Error("nothing was read, and nothing said")
		}
	})
}
