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

func (tagRenderer) RegisterFuncs(functions renderer.NodeRendererFuncRegisterer) {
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
