package documents

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/transform"
)

// declaredDecoder follows a page's meta charset. A page with none must be UTF-8 like any text, where a browser would guess Windows-1252.
func declaredDecoder(content []byte) transform.Transformer {
	declared, name, _ := charset.DetermineEncoding(content, "")
	if declared == charmap.Windows1252 || name == "utf-8" { // the guess is the bare charmap, and a declared one is wrapped
		return transform.Nop
	}
	return declared.NewDecoder()
}

func readHTML(text string) (Document, error) {
	page, err := html.Parse(strings.NewReader(text))
	if err != nil {
		return Document{}, err
	}
	title := ""
	if titles := outermost(page, named("title")); len(titles) > 0 && titles[0].Namespace == "" {
		title = oneLine(textIn(titles[0]))
	}
	var w htmlWalker
	for _, content := range contentOf(page) {
		w.block(content)
	}
	d := w.document("", title)
	if len(d.Sections) == 0 {
		return d, errors.New("the page has no text beside its scripts and navigation")
	}
	return d, nil
}

// An htmlWalker writes elements into an outline.
type htmlWalker struct {
	outline
	lines []string        // of the paragraph under way, up to its last <br>
	line  strings.Builder // and since then
}

var (
	isHeading = named("h1 h2 h3 h4 h5 h6")
	isBlock   = named("address article aside blockquote body caption center dd details div dl fieldset figcaption figure footer form " +
		"header hgroup hr legend li main p section summary table tbody td tfoot th thead tr")
	isTerm     = either(named("dt"), hasClass("admonition-title"))
	isCode     = named("pre listing xmp plaintext")
	isExponent = regexp.MustCompile(`^[-−+]?\d`).MatchString
)

func (w *htmlWalker) node(n *html.Node) {
	switch {
	case n.Type == html.TextNode:
		w.line.WriteString(n.Data)
	case n.Type != html.ElementNode || isNoContent(n):
	case n.Data == "br":
		w.endLine()
	case isHeading(n):
		w.endParagraph()
		w.addHeading(int(n.Data[1]-'0'), flatText(n))
	case isCode(n):
		w.endParagraph()
		w.add(textIn(n))
	case isTerm(n):
		w.endParagraph()
		w.addTerm(flatText(n))
	case n.Data == "ul" || n.Data == "ol":
		w.list(n)
	case n.Data == "table" && !isLayout(n):
		w.table(n)
	case n.Data == "sup":
		w.line.WriteString(beforeRaised(n))
		w.children(n)
	case isBlock(n):
		w.block(n)
	default:
		w.children(n)
	}
}

func (w *htmlWalker) children(n *html.Node) {
	for child := range n.ChildNodes() {
		w.node(child)
	}
}

func (w *htmlWalker) block(n *html.Node) {
	w.endParagraph()
	w.children(n)
	w.endParagraph()
	if n.Data == "dd" || n.Data == "dl" || n.Data == "li" {
		w.endLead()
	}
}

func (w *htmlWalker) endLine() {
	w.lines = append(w.lines, oneLine(w.line.String()))
	w.line.Reset()
}

// endParagraph takes two line breaks in a row for the end of a paragraph too.
func (w *htmlWalker) endParagraph() {
	w.endLine()
	for paragraph := range strings.SplitSeq(strings.Join(w.lines, "\n"), "\n\n") {
		w.add(paragraph)
	}
	w.lines = nil
}

func (w *htmlWalker) list(n *html.Node) {
	w.endParagraph()
	number, err := strconv.Atoi(attribute(n, "start"))
	if err != nil {
		number = 1
	}
	for item := range n.ChildNodes() {
		if !named("li")(item) || isNoContent(item) {
			w.node(item)
			continue
		}
		w.endParagraph()
		if n.Data == "ol" {
			w.lead += fmt.Sprint(number, ". ")
		} else {
			w.lead += "- "
		}
		number++
		w.block(item)
	}
	w.endParagraph()
}

// isLayout reports a table that arranges a page, whose cells are read as paragraphs.
func isLayout(table *html.Node) bool {
	holdsBlocks := func(n *html.Node) bool { return isHeading(n) || isCode(n) || named("table")(n) }
	return hasRole("presentation")(table) || len(outermost(table, holdsBlocks)) > 0 || len(outermost(table, named("td th"))) == 1
}

func (w *htmlWalker) table(n *html.Node) {
	w.endParagraph()
	var rows [][]string
	for _, row := range outermost(n, named("caption tr")) {
		cells := outermost(row, named("td th"))
		if row.Data == "caption" {
			cells = []*html.Node{row}
		}
		var texts []string
		for _, cell := range slices.DeleteFunc(cells, isNoContent) {
			texts = append(texts, flatText(cell))
		}
		rows = append(rows, texts)
	}
	w.addTable(rows)
}

// beforeRaised keeps 2³² from reading as 232, and a footnote's number from joining the word before it.
func beforeRaised(n *html.Node) string {
	switch {
	case n.Parent.Data == "a" || len(outermost(n, named("a"))) > 0:
		return " "
	case isExponent(textIn(n)):
		return "^"
	}
	return ""
}

func flatText(n *html.Node) string {
	var w htmlWalker
	w.block(n)
	return w.flat()
}

// textIn returns an element's text with its white space.
func textIn(n *html.Node) string {
	var text strings.Builder
	for child := range n.ChildNodes() {
		switch {
		case child.Type == html.TextNode:
			text.WriteString(child.Data)
		case child.Type != html.ElementNode || isUnseen(child):
		case child.Data == "br":
			text.WriteString("\n")
		default:
			text.WriteString(textIn(child))
		}
	}
	return text.String()
}
