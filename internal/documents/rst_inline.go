package documents

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

var (
	opener    = regexp.MustCompile("^(?:``|\\*\\*|\\*|\\||_?`|:([\\w:.+-]+):`)")
	afterSpan = regexp.MustCompile(`^(?:__?|:[\w:.+-]+:)`)
	reference = regexp.MustCompile(`^(\[[\w#*.-]+\]|[\pL\pN]+(?:[-_.:+][\pL\pN]+)*)__?`)
	linked    = regexp.MustCompile(`(?s)^(?:(.*\S)\s+)?<([^<>]+)>$`)
	escaped   = regexp.MustCompile(`(?s)\\(?:\s|(.))`)
)

// inline takes the markup out of a paragraph.
func (p *rstParser) inline(text string) string {
	var plain strings.Builder
	unclosed := map[string]bool{} // so that no closer is looked for twice in vain
	previous := ' '
	for text != "" {
		shown, size := "", 0
		switch {
		case text[0] == '\\' && len(text) > 1:
			_, size = utf8.DecodeRuneInString(text[1:])
			size++
			shown = unescape(text[:size])
		case mayPrecede(previous):
			shown, size = p.span(text, previous, unclosed)
		}
		if size == 0 {
			_, size = utf8.DecodeRuneInString(text)
			shown = text[:size]
		}
		plain.WriteString(shown)
		previous, _ = utf8.DecodeLastRuneInString(text[:size])
		text = text[size:]
	}
	return plain.String()
}

// span reads the markup that text starts with. Its size is 0 if there is none.
func (p *rstParser) span(text string, previous rune, unclosed map[string]bool) (shown string, size int) {
	opened := opener.FindStringSubmatch(text)
	if opened == nil {
		if found := reference.FindStringSubmatch(text); found != nil && mayFollow(text[len(found[0]):]) {
			return found[1], len(found[0])
		}
		return "", 0
	}
	role, rest := opened[1], text[len(opened[0]):]
	closer := opened[0]
	if role != "" || closer == "_`" {
		closer = "`"
	}
	next, _ := utf8.DecodeRuneInString(rest)
	if rest == "" || unicode.IsSpace(next) || isPair(previous, next) || unclosed[closer] {
		return "", 0
	}
	inside, suffix, isClosed := cutAtCloser(rest, closer)
	if !isClosed {
		unclosed[closer] = true
		return "", 0
	}
	size = len(opened[0]) + len(inside) + len(closer) + len(suffix)
	switch closer {
	case "``":
		return inside, size
	case "`":
		return interpret(strings.ToLower(role+strings.Trim(suffix, ":")), inside), size
	case "|":
		if definition, isDefined := p.substitutions[inside]; isDefined {
			return new(rstParser).inline(definition), size // with no substitutions, so that none can go round in a circle
		}
		return text[:size], size
	}
	return unescape(inside), size
}

// cutAtCloser also returns what makes a span a reference, or gives it a role.
func cutAtCloser(text, closer string) (inside, suffix string, isClosed bool) {
	for at := 1; at < len(text); at++ {
		if !strings.HasPrefix(text[at:], closer) || text[at-1] == ' ' || text[at-1] == '\n' {
			continue
		}
		backslashes := at - len(strings.TrimRight(text[:at], `\`))
		if closer != "``" && backslashes%2 == 1 {
			continue
		}
		after := text[at+len(closer):]
		if closer == "`" || closer == "|" {
			suffix = afterSpan.FindString(after)
		}
		if mayFollow(after[len(suffix):]) {
			return text[:at], suffix, true
		}
	}
	return "", "", false
}

// interpret shows text in backquotes as docutils and Sphinx do. A link's role is its underscores.
func interpret(role, text string) string {
	switch role {
	case "math", "code":
		return text
	case "sup", "superscript":
		if isExponent(text) {
			return "^" + text
		}
	}
	link := linked.FindStringSubmatch(text)
	switch {
	case link != nil && link[1] != "" && role != "":
		text = strings.TrimPrefix(link[1], "!")
	case link != nil && strings.HasPrefix(role, "_"):
		text = link[2]
	case role == "pep" || role == "rfc":
		text = strings.ToUpper(role) + " " + text
	case role == "" || role == "file" || role == "samp" || strings.HasPrefix(role, "_"):
	case strings.HasPrefix(text, "~"):
		text = text[max(strings.LastIndex(text, "."), 0)+1:]
	case len(text) > 1:
		text = strings.TrimPrefix(text, "!")
	}
	return unescape(text)
}

func unescape(text string) string { return escaped.ReplaceAllString(text, "$1") }

// isPair reports a marker that is only quoted, as in "*" or (*).
func isPair(before, after rune) bool {
	at := strings.IndexRune(`'"<([{`, before)
	return at >= 0 && rune(`'">)]}`[at]) == after
}

func mayPrecede(r rune) bool {
	return unicode.IsSpace(r) || strings.ContainsRune(`-:/'"<([{`, r) || r >= utf8.RuneSelf && unicode.IsPunct(r)
}

func mayFollow(rest string) bool {
	r, _ := utf8.DecodeRuneInString(rest)
	return rest == "" || unicode.IsSpace(r) || strings.ContainsRune(`-.,:;!?\/'")]}>`, r) || r >= utf8.RuneSelf && unicode.IsPunct(r)
}
