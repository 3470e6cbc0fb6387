package bm25

import (
	"slices"
	"testing"

	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/search"
)

func TestTitledFindsWhatAScanDoes(t *testing.T) {
	path := shareddata.Path(t, "corpus/flashrag_sample_data.jsonl")
	x := open(t, build(t, search.ReadCorpus(search.CorpusOptions{}, path)))
	byTitle := map[string][]search.Document{}
	for document, err := range search.ReadCorpus(search.CorpusOptions{}, path) {
		if err != nil {
			t.Fatal(err)
		}
		byTitle[document.Title] = append(byTitle[document.Title], document)
	}
	byTitle[""], byTitle["No such title"] = nil, nil
	longest := 0
	for title, want := range byTitle {
		if got, err := x.Titled(t.Context(), title); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: %d passages and %v, want %d", title, len(got), err, len(want))
		}
		longest = max(longest, len(want))
	}
	if _, err := x.Document(x.Len()); err == nil || longest < 2 {
		t.Errorf("past the end: %v; the longest document has %d passages", err, longest)
	}
}
