package bm25

import (
	"path/filepath"
	"testing"

	"github.com/forage/forage/search"
)

func TestFoldingFindsOtherSpellingsAndIsAdvisedWhereItWould(t *testing.T) {
	texts := map[string]string{ // by the query that should find them
		"Zoe Nunez": "Zoë Núñez sings", "O'Neill": "a play by O’Neill", "d’Arcy": "d'Arcy", "Lodz": "Łódź", "Strasse": "Straße",
		"Dvořák": "Dvorak", "Bronte": "Bronte\u0308", "Hawai'i": "Hawai\u02bci",
		"O'ahu": "Oʻahu", "Ali": "ʿAlī", "O'Brien": "O´Brien", "Oyo": "Ọ̀yọ́",
	}
	open := func(analyzer string) *Index {
		dir := filepath.Join(t.TempDir(), "index")
		documents := func(yield func(search.Document, error) bool) {
			for query, text := range texts {
				if !yield(search.Document{ID: query, Text: text}, nil) {
					return
				}
			}
		}
		if _, err := Build(t.Context(), dir, documents, BuildOptions{Analyzer: analyzer}); err != nil {
			t.Fatal(err)
		}
		x, err := Open(dir, Defaults())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = x.Close() })
		return x
	}
	for analyzer, folds := range map[string]bool{"english": false, "english-folded": true} {
		x := open(analyzer)
		for query := range texts {
			hits, err := x.Search(t.Context(), query, 3)
			if isFound := len(hits) == 1 && hits[0].ID == query; err != nil || isFound != folds {
				t.Errorf("%s: %s finds %v (%v)", analyzer, query, hits, err)
			}
			if query == "O'Brien" { // whose accent parts two words, so that the index has no other spelling of it
				continue
			}
			helped, err := x.HelpedByFolding(t.Context(), []string{query, "sings", "Zoë", "absent"})
			if err != nil || helped > 1 || (helped == 0) != folds {
				t.Errorf("%s: with %s, %d queries would be helped (%v)", analyzer, query, helped, err)
			}
		}
	}
}
