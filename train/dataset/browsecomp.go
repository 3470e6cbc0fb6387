package dataset

import (
	"encoding/base64"
	"errors"
	"slices"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
)

// browseCompFields are BrowseComp-Plus's. Its gold documents hold the answer, and its evidence is all that leads there.
type browseCompFields struct {
	QueryID      records.Text   `json:"query_id"`
	Query        loose[string]  `json:"query"`
	GoldDocs     loose[webDocs] `json:"gold_docs"`
	EvidenceDocs loose[webDocs] `json:"evidence_docs"`
	NegativeDocs loose[webDocs] `json:"negative_docs"`
}

type webDocs []passage.Row

// documentsOf keeps the ids, which are those of the set's corpus.
func documentsOf(lists ...loose[webDocs]) (documents []search.Document) {
	for _, list := range lists {
		for _, row := range list.value {
			read, err := row.Read()
			if err != nil {
				continue
			}
			if read.ID == "" {
				read.ID = passage.ID(read.Title, read.Text)
			}
			documents = append(documents, search.Document{ID: read.ID, Title: read.Title, Text: read.Text})
		}
	}
	return documents
}

func (b browseCompFields) isBrowseComp() bool {
	return len(slices.Concat(b.GoldDocs.value, b.EvidenceDocs.value)) > 0
}

// checkDecrypted refuses the set as it is published, where every text is scrambled into base64.
func (b browseCompFields) checkDecrypted() error {
	if query, err := base64.StdEncoding.DecodeString(b.Query.value); b.isBrowseComp() && err == nil && len(query) > 24 {
		return errors.New("BrowseComp-Plus is published encrypted: decrypt it with its authors' script first")
	}
	return nil
}
