package vectors

import (
	"github.com/forage/forage/internal/passage"
)

// An Encoding is all that decides a text's vector.
type Encoding struct {
	Encoder       string `json:"encoder"`     // a hub name with its commit, or a folder
	Fingerprint   string `json:"fingerprint"` // of its weights, config and tokenizer
	Pooling       string `json:"pooling"`
	QueryPrefix   string `json:"query_prefix"`
	PassagePrefix string `json:"passage_prefix"`
	Layout        Layout `json:"layout"`
	MaxTokens     int    `json:"max_tokens"`
}

// Query returns the text that is encoded for a query.
func (e Encoding) Query(query string) string { return e.QueryPrefix + query }

// Passage returns the text that is encoded for a passage.
func (e Encoding) Passage(p passage.Passage) string {
	if e.Layout == SearchR1 && p.Title != "" {
		return e.PassagePrefix + p.Contents()
	}
	return e.PassagePrefix + plain(p)
}

// Anywhere leaves out where the encoder is, which may change.
func (e Encoding) Anywhere() Encoding {
	e.Encoder = ""
	return e
}

// A Layout says how a title and a text are joined.
type Layout string

// The layouts.
const (
	Plain    Layout = "plain"
	SearchR1 Layout = "search-r1"
)

// ForReranker returns the text of a passage that a reranker reads.
func (l Layout) ForReranker(p passage.Passage) string {
	if l == SearchR1 {
		return "(Title: " + p.TitleLine() + ") " + p.Text
	}
	return plain(p)
}

func plain(p passage.Passage) string {
	if p.Title == "" {
		return p.Text
	}
	return p.Title + " " + p.Text
}
