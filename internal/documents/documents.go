// Package documents reads text, Markdown, HTML, reStructuredText and PDF as sections of plain text.
package documents

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/text/transform"

	"github.com/forage/forage/internal/records"
)

// A Kind is a format of documents.
type Kind int

// The kinds. None is for any other file.
const (
	None Kind = iota
	Text
	Markdown
	HTML
	ReStructuredText
	PDF
)

var kinds = map[string]Kind{
	".txt": Text, ".md": Markdown, ".markdown": Markdown, ".html": HTML, ".htm": HTML, ".xhtml": HTML,
	".rst": ReStructuredText, ".rest": ReStructuredText, ".pdf": PDF,
}

// KindOf goes by the extensions, in any letter case. A .txt.gz is no document, since corpora of rows are named so.
func KindOf(path string) (kind Kind, isPacked bool) {
	name, isPacked := strings.CutSuffix(strings.ToLower(path), ".gz")
	if strings.HasSuffix(name, ".rst.txt") { // as Sphinx publishes its sources
		return ReStructuredText, isPacked
	}
	kind = kinds[filepath.Ext(name)]
	if kind == Text && isPacked {
		return None, true
	}
	return kind, isPacked
}

// A Document is a file's text, with no markup.
type Document struct {
	Title    string // empty if the file states none
	Sections []Section
	Remarks  []string // on parts that could not be read
}

// A Section is the text from one heading to the next, or a page. A blank line parts its paragraphs.
type Section struct {
	Headings []string // the outermost first, and never the document's title
	Text     string
}

// Read takes a file of any Kind but None. Its errors name the file. progress may be nil.
func Read(path string, progress func(bytes int)) (d Document, err error) {
	kind, isPacked := KindOf(path)
	content, err := records.ReadWhole(path, isPacked, progress)
	if err != nil {
		return d, err
	}
	if kind == PDF {
		return guarded(path, readPDF, content)
	}
	var decoder transform.Transformer = transform.Nop
	if kind == HTML {
		decoder = declaredDecoder(content)
	}
	text, err := records.DecodeText(path, content, decoder)
	if err != nil {
		return d, err
	}
	return guarded(path, parsers[kind], text)
}

var parsers = map[Kind]func(string) (Document, error){
	Text: readPlain, Markdown: readMarkdown, HTML: readHTML, ReStructuredText: readRST,
}

func readPlain(text string) (Document, error) {
	return Document{Sections: []Section{{Text: text}}}, nil
}

// guarded makes a parser's panic the fault of one file.
func guarded[Content any](path string, parse func(Content) (Document, error), content Content) (d Document, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("its reader failed: %v", cause)
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	}()
	return parse(content)
}
