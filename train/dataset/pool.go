package dataset

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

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
	seen      map[string]bool
}

func (p *pool) add(documents ...search.Document) {
	if p.seen == nil {
		p.seen = map[string]bool{}
	}
	for _, document := range documents {
		if !p.seen[document.ID] {
			p.seen[document.ID] = true
			p.documents = append(p.documents, document)
		}
	}
}
