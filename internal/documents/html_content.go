package documents

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

// contentOf returns a page's main parts, or else its body without what frames it.
func contentOf(page *html.Node) []*html.Node {
	isMain := func(n *html.Node) bool { return (named("main")(n) || hasRole("main")(n)) && !isUnseen(n) }
	if mains := outermost(page, isMain); len(mains) > 0 {
		return mains
	}
	bodies := outermost(page, named("body"))
	for _, body := range bodies {
		size := len(oneLine(textIn(body)))
		for _, n := range outermost(body, func(n *html.Node) bool { return isFrame(n) || isArticle(n) }) {
			if !isArticle(n) && 2*len(oneLine(textIn(n))) < size { // or its name has misled
				n.Parent.RemoveChild(n)
			}
		}
	}
	return bodies
}

var (
	isArticle = either(named("article section"), hasClass("section"))
	// isFrame is for what surrounds the content of a site's every page. Inside an article, the same names are part of the text.
	isFrame = either(named("header footer aside"), hasRole("banner contentinfo complementary"), func(n *html.Node) bool {
		return named("div ul")(n) && (hasClass(frameNames)(n) || has("id", frameNames+" sidebar")(n))
	})

	isUnseen = either(
		named("script style noscript noframes template title svg iframe object canvas audio video select textarea annotation rp"),
		// An accordion has its question in a heading's button, and marks its folded answer as hidden.
		func(n *html.Node) bool { return named("button")(n) && !named("h1 h2 h3 h4 h5 h6 dt")(n.Parent) },
		func(n *html.Node) bool { return has("aria-hidden", "true")(n) && !named("div section dd")(n) },
		hasClass("headerlink linenos viewcode-link mw-editsection"),
		func(n *html.Node) bool {
			return slices.ContainsFunc(n.Attr, func(a html.Attribute) bool { return a.Key == "hidden" && a.Val != "until-found" })
		},
	)
	isNoContent = either(isUnseen, named("nav"), hasRole("navigation search"), isTableOfContents,
		hasClass("toc toctree-wrapper breadcrumb breadcrumbs navheader navfooter nav-panel"))
)

const frameNames = "header footer nav navbar navigation menu related sphinxsidebar"

var letterOrYear = regexp.MustCompile(`\pL|\d{3}`) // but not a section's number

// isTableOfContents reports a list of nothing but links within the site. Links in code are names that the text is listing.
func isTableOfContents(n *html.Node) bool {
	if n.Data != "ul" && n.Data != "ol" || len(outermost(n, named("code"))) > 0 {
		return false
	}
	isLocal := func(n *html.Node) bool {
		target := attribute(n, "href")
		return n.Data == "a" && target != "" && !strings.Contains(target, "//") && !strings.HasPrefix(target, "mailto:")
	}
	hasWords := func(n *html.Node) bool {
		return n.Type == html.TextNode && letterOrYear.MatchString(n.Data)
	}
	found := outermost(n, either(isLocal, hasWords))
	return len(found) >= 3 && !slices.ContainsFunc(found, hasWords)
}

type test = func(*html.Node) bool

// outermost returns the nodes below n that pass, and looks no further into those.
func outermost(n *html.Node, passes test) (found []*html.Node) {
	for child := range n.ChildNodes() {
		if passes(child) {
			found = append(found, child)
		} else {
			found = append(found, outermost(child, passes)...)
		}
	}
	return found
}

func either(tests ...test) test {
	return func(n *html.Node) bool {
		return slices.ContainsFunc(tests, func(passes test) bool { return passes(n) })
	}
}

// named passes the elements with any of the names, which spaces part.
func named(names string) test {
	wanted := strings.Fields(names)
	return func(n *html.Node) bool { return n.Type == html.ElementNode && slices.Contains(wanted, n.Data) }
}

// has passes the elements that have any of the words in an attribute.
func has(key, words string) test {
	wanted := strings.Fields(words)
	return func(n *html.Node) bool {
		return slices.ContainsFunc(strings.Fields(attribute(n, key)), func(word string) bool { return slices.Contains(wanted, word) })
	}
}

func hasClass(names string) test { return has("class", names) }
func hasRole(names string) test  { return has("role", names) }

func attribute(n *html.Node, key string) string {
	for _, a := range n.Attr {
		if a.Key == key {
			return a.Val
		}
	}
	return ""
}
