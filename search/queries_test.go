package search_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/search"
)

func TestQueryRows(t *testing.T) {
	got, err := search.ReadQueries(write(t,
		`{"_id":"q1","title":"","text":"a claim"}`,
		`{"id":5,"question":"who?","golden_answers":["x"]}`,
		`{"idx":9,"Question":"when?"}`,
		`{"question":"where?"}`,
	))
	want := []search.Query{{"q1", "a claim"}, {"5", "who?"}, {"9", "when?"}, {"3", "where?"}}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

func TestQueryErrors(t *testing.T) {
	for content, want := range map[string]string{
		`{"text":"a"}` + "\n" + `{"text":" "}`: `:2: a query needs "question" or "text"`,
		`{"title":"T","text":"a passage"}`:     ":1: this is a corpus",
		"[]":                                   ":1: the file holds no queries",
	} {
		path := write(t, content)
		if _, err := search.ReadQueries(path); err == nil || !strings.HasPrefix(err.Error(), path+want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestPublicQueries(t *testing.T) {
	for name, want := range map[string]int{
		"scifact/queries.jsonl":                     300,
		"musique/hipporag_musique_train_100.json":   100,
		"hotpotqa/hipporag_hotpotqa_train_100.json": 100,
		"2wiki/minidev.json":                        500,
		"flashrag/nq_test.jsonl":                    17,
	} {
		if queries, err := search.ReadQueries(shareddata.Path(t, name)); err != nil || len(queries) != want {
			t.Errorf("%s: got %d queries, %v; want %d", name, len(queries), err, want)
		}
	}
}
