package dataset

import (
	"slices"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/search"
)

func newParagraph(title, text string) search.Document {
	return search.Document{ID: passage.ID(title, text), Title: title, Text: text}
}

// A pool keeps distinct documents in order of first appearance.
type pool struct {
	documents []search.Document
	places    map[string]int
}

// add returns the pool's own copies of the documents, so that equal texts share their memory.
func (p *pool) add(documents ...search.Document) (kept []search.Document) {
	if p.places == nil {
		p.places = map[string]int{}
	}
	for _, document := range documents {
		if _, seen := p.places[document.ID]; !seen {
			p.places[document.ID] = len(p.documents)
			p.documents = append(p.documents, document)
		}
		if own := p.documents[p.places[document.ID]]; !slices.Contains(kept, own) {
			kept = append(kept, own)
		}
	}
	return kept
}
