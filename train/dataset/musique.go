package dataset

import (
	"encoding/json"
	"errors"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/search"
)

type musiqueParagraph struct {
	Index      records.Text `json:"idx"`
	Title      records.Text `json:"title"`
	Text       *string      `json:"paragraph_text"`
	Supporting bool         `json:"is_supporting"`
}

// UnmarshalJSON refuses a paragraph whose text is under another name, which
// would otherwise be indexed as a bare title.
func (p *musiqueParagraph) UnmarshalJSON(raw []byte) error {
	type fields musiqueParagraph
	if err := json.Unmarshal(raw, (*fields)(p)); err != nil {
		return err
	}
	if p.Text == nil {
		return errors.New(`a paragraph has no "paragraph_text"`)
	}
	return nil
}

func (p musiqueParagraph) document() search.Document {
	return newParagraph(string(p.Title), *p.Text)
}

// A musiqueHop points at its paragraph in the official files, and holds it in
// FlashRAG's.
type musiqueHop struct {
	Question       string            `json:"question"`
	Answer         records.Text      `json:"answer"`
	ParagraphIndex records.Text      `json:"paragraph_support_idx"`
	Paragraph      *musiqueParagraph `json:"support_paragraph"`
}

func (h musiqueHop) gold(paragraphs []musiqueParagraph) *search.Document {
	if h.Paragraph != nil {
		return new(h.Paragraph.document())
	}
	for _, paragraph := range paragraphs {
		if h.ParagraphIndex != "" && paragraph.Index == h.ParagraphIndex {
			return new(paragraph.document())
		}
	}
	return nil
}
