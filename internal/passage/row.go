// Package passage knows how files and retrievers write a passage, and how prose is cut into passages.
package passage

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/forage/forage/internal/records"
)

// A Row has the fields of every corpus.
type Row struct {
	ID       records.Text  `json:"id"`
	BEIRID   records.Text  `json:"_id"`
	DocID    records.Text  `json:"docid"`
	Title    records.Text  `json:"title"`
	Text     *records.Text `json:"text"`
	Contents *string       `json:"contents"`
}

// ErrNoText is for a row that is no passage.
var ErrNoText = errors.New(`a document needs "contents" or "text"`)

// A Passage has the fields of search.Document.
type Passage struct {
	ID, Title, Text string
	BareTitle       bool
	Source          string
}

// Read takes "text" and perhaps "title", or "contents" with the title on its first line. The id may be empty.
func (r Row) Read() (Passage, error) {
	p := Passage{Title: string(r.Title)}
	switch {
	case r.Text != nil && (*r.Text != "" || r.Contents == nil):
		p.Text = string(*r.Text)
	case r.Contents != nil && frontMatter.MatchString(*r.Contents):
		p.Text = *r.Contents
	case r.Contents != nil:
		p = splitContents(*r.Contents, p.Title)
	default:
		return p, ErrNoText
	}
	p.ID = string(cmp.Or(r.ID, r.BEIRID, r.DocID))
	if p.Title == "" {
		p.Title = titleInFrontMatter(p.Text)
	}
	return p, nil
}

var (
	frontMatter = regexp.MustCompile(`\A---\r?\n((?:.*\n){1,50}?)---\r?(?:\n|\z)`)
	titleLine   = regexp.MustCompile(`(?mi)^title:(.*(?:\n[ \t]+.*)*)`)
)

func titleInFrontMatter(text string) string {
	block := frontMatter.FindStringSubmatch(text)
	if block == nil {
		return ""
	}
	return TitleInYAML(block[1])
}

// TitleInYAML takes a title for YAML only if it is marked as such, since crawlers write a title that holds a colon without quotes.
func TitleInYAML(block string) string {
	line := titleLine.FindStringSubmatch(block)
	if line == nil {
		return ""
	}
	written := strings.TrimSpace(line[1])
	var entry struct{ Title string }
	isMarked := strings.IndexAny(written, `'">|`) == 0
	if !isMarked || yaml.Unmarshal([]byte("title: "+written), &entry) != nil {
		entry.Title, _ = withoutQuotes(written)
	}
	return strings.Join(strings.Fields(entry.Title), " ")
}

func withoutQuotes(text string) (_ string, hadThem bool) {
	if len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' {
		return text[1 : len(text)-1], true
	}
	return text, false
}

// splitContents leaves all of contents as text if there is only one line, or the row states another title.
func splitContents(contents, statedTitle string) Passage {
	title, text, found := strings.Cut(contents, "\n")
	title, isQuoted := withoutQuotes(strings.TrimSpace(title))
	hasText := strings.TrimSpace(text) != ""
	switch {
	case !found || statedTitle != "" && statedTitle != title:
		return Passage{Title: statedTitle, Text: contents}
	case statedTitle == "" && !isQuoted && !hasText:
		return Passage{Text: title}
	}
	return Passage{Title: title, Text: text, BareTitle: !isQuoted && title != "" && hasText}
}

// TitleLine is the title in quotes, unless its corpus had it without.
func (p Passage) TitleLine() string {
	if p.BareTitle {
		return p.Title
	}
	return `"` + strings.ReplaceAll(p.Title, "\n", " ") + `"`
}

// Contents writes a passage as Search-R1's corpus does, whose readers take the first line for the title.
func (p Passage) Contents() string { return p.TitleLine() + "\n" + p.Text }

// ID follows from the content, so that a passage with no id of its own has the same one everywhere.
func ID(title, text string) string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(title), title, text)))
}
