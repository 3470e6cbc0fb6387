package documents

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/renderer"
	markup "github.com/yuin/goldmark/renderer/html"
	"github.com/yuin/goldmark/util"
	"golang.org/x/net/html"

	"github.com/forage/forage/internal/passage"
)

// readMarkdown goes by way of HTML, which Markdown may hold anyway.
func readMarkdown(text string) (Document, error) {
	title, text := cutFrontMatter(text)
	converter := goldmark.New(
		goldmark.WithExtensions(extension.Table, extension.DefinitionList),
		goldmark.WithRendererOptions(markup.WithUnsafe(), renderer.WithNodeRenderers(util.Prioritized(tagRenderer{}, 0))),
	)
	var converted bytes.Buffer
	if err := converter.Convert([]byte(text), &converted); err != nil {
		return Document{}, err
	}
	page, err := html.Parse(&converted)
	if err != nil {
		return Document{}, err
	}
	for _, link := range outermost(page, named("a")) {
		if !strings.HasPrefix(attribute(link, "href"), "#") { // in Markdown, a list of links to other files is no navigation
			link.Attr = nil
		}
	}
	var w htmlWalker
	w.block(page)
	return w.document(title, ""), nil
}

var (
	// yamlBlock must start with a key, or it would take the text between two rules.
	yamlBlock = regexp.MustCompile(`\A\s*---[ \t]*\n((?:#.*\n|\n)*[\w"'-]+ ?:(?:.*\n)+?)(?:---|\.\.\.)[ \t]*(?:\n|\z)`)
	tomlBlock = regexp.MustCompile(`\A\s*\+\+\+[ \t]*\n((?:.*\n)*?)\+\+\+[ \t]*(?:\n|\z)`)
	tomlTitle = regexp.MustCompile(`(?mi)^title\s*=\s*(?:("(?:[^"\\]|\\.)*")|'([^']*)')`)
)

func cutFrontMatter(text string) (title, rest string) {
	if block := yamlBlock.FindStringSubmatch(text); block != nil {
		return passage.TitleInYAML(block[1]), text[len(block[0]):]
	}
	block := tomlBlock.FindStringSubmatch(text)
	if block == nil {
		return "", text
	}
	if line := tomlTitle.FindStringSubmatch(block[1]); line != nil {
		quoted, _ := strconv.Unquote(line[1]) // which is empty for a title in single quotes
		title = oneLine(quoted + line[2])
	}
	return title, text[len(block[0]):]
}

// A tagRenderer keeps as text what only looks like a tag, such as List<String>. A <script> that a sentence names would swallow the rest.
type tagRenderer struct{}

var inlineTag = regexp.MustCompile(`(?i)^<(!--|/?(a|abbr|b|br|center|cite|code|del|details|div|em|font|i|img|ins|kbd|li|mark|ol|p|` +
	`picture|s|samp|small|source|span|strong|sub|summary|sup|tt|u|ul|var|wbr)[\s/>])`)

var (
	blockTag = regexp.MustCompile(`(?i)^</?(article|aside|blockquote|d[dlt]|figcaption|figure|footer|h[1-6r]|header|main|nav|pre|section|` +
		`table|tbody|t[dhr]|thead)[\s/>]`)
	tagName = regexp.MustCompile(`^<([\w-]+)`)
)

// isHTML reports a block that starts with a usual tag, or that closes the one it starts with.
func isHTML(block string) bool {
	name := tagName.FindStringSubmatch(block)
	return inlineTag.MatchString(block) || blockTag.MatchString(block) || name != nil && strings.Contains(block, "</"+name[1])
}

func renderBlock(w util.BufWriter, source []byte, n ast.Node, isEntering bool) (ast.WalkStatus, error) {
	if !isEntering {
		return ast.WalkContinue, nil
	}
	block := n.(*ast.HTMLBlock)
	text := string(block.Lines().Value(source))
	if block.HasClosure() {
		text += string(block.ClosureLine.Value(source))
	}
	if !isHTML(strings.TrimSpace(text)) {
		text = "<p>" + strings.ReplaceAll(text, "<", "&lt;") + "</p>"
	}
	_, err := w.WriteString(text)
	return ast.WalkSkipChildren, err
}

func (tagRenderer) RegisterFuncs(functions renderer.NodeRendererFuncRegisterer) {
	functions.Register(ast.KindHTMLBlock, renderBlock)
	functions.Register(ast.KindRawHTML, func(w util.BufWriter, source []byte, n ast.Node, isEntering bool) (ast.WalkStatus, error) {
		if !isEntering {
			return ast.WalkContinue, nil
		}
		tag := string(n.(*ast.RawHTML).Segments.Value(source))
		if !inlineTag.MatchString(tag) {
			tag = strings.ReplaceAll(tag, "<", "&lt;")
		}
		_, err := w.WriteString(tag)
		return ast.WalkSkipChildren, err
	})
}
