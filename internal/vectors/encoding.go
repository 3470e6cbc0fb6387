package vectors

import (
	"strings"

	"github.com/forage/forage/internal/passage"
)

// An Encoding is all that decides a text's vector.
type Encoding struct {
	Encoder       string `json:"encoder"`     // a hub name with its commit, or a folder
	Fingerprint   string `json:"fingerprint"` // of its weights
	Pooling       string `json:"pooling"`
	QueryPrefix   string `json:"query_prefix"`
	PassagePrefix string `json:"passage_prefix"`
	Layout        Layout `json:"layout"`
	MaxTokens     int    `json:"max_tokens"`
}

// Query returns the text that is encoded for a query.
func (e Encoding) Query(query string) string { return e.QueryPrefix + query }

// Passage returns the text that is encoded for a passage.
func (e Encoding) Passage(title, text string) string {
	if e.Layout == SearchR1 {
		return e.PassagePrefix + passage.Contents(title, text)
	}
	return e.PassagePrefix + plain(title, text)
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
func (l Layout) ForReranker(title, text string) string {
	if l == SearchR1 {
		quoted, _, _ := strings.Cut(passage.Contents(title, ""), "\n")
		return "(Title: " + quoted + ") " + text
	}
	return plain(title, text)
}

func plain(title, text string) string {
	if title == "" {
		return text
	}
	return title + " " + text
}
