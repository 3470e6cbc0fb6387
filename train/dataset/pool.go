package dataset

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/forage/forage/search"
)

// newParagraph derives the id from the content, so that a paragraph has the same
// id in every file and index.
func newParagraph(title, text string) search.Document {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(title), title, text))
	return search.Document{ID: hex.EncodeToString(sum[:8]), Title: title, Text: text}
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
		if document = p.documents[p.places[document.ID]]; !slices.Contains(kept, document) {
			kept = append(kept, document)
		}
	}
	return kept
}
