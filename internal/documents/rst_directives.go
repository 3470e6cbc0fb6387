package documents

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var (
	directive = regexp.MustCompile(`^\.\. +([\w:.+-]+?) ?::(?: +(.*))?$`)
	footnote  = regexp.MustCompile(`^\.\. +(\[\S+\])( +|$)`)
	option    = regexp.MustCompile(`^:[\w -]+:( |$)`)
)

// The directives of docutils and Sphinx that are not read as a term and its definition, as those that describe an API are.
var (
	showNothing = strings.Fields("codeauthor contents currentmodule default-domain default-role footer graphviz header highlight image " +
		"include index literalinclude meta moduleauthor program raw role sectionauthor sectnum tabularcolumns " +
		"testcleanup testsetup toctree")
	showCode     = strings.Fields("code code-block doctest sourcecode testcode testoutput")
	showAsTyped  = strings.Fields("csv-table math productionlist")
	showOnlyBody = strings.Fields("container cssclass figure ifconfig module only rst-class")
	// labels go before a text that may start on the directive's own line.
	labels = map[string]string{
		"attention": "Attention: ", "caution": "Caution: ", "danger": "Danger: ", "error": "Error: ", "hint": "Hint: ",
		"important": "Important: ", "note": "Note: ", "tip": "Tip: ", "warning": "Warning: ", "seealso": "See also: ",
		"versionadded": "New in version ", "versionchanged": "Changed in version ", "deprecated": "Deprecated since version ",
		"versionremoved": "Removed in version ", "availability": "Availability: ",
		"compound": "", "epigraph": "", "glossary": "", "highlights": "", "pull-quote": "",
	}
)

// explicit reads what starts with two dots. Comments, targets and substitutions show nothing.
func (p *rstParser) explicit(lines []string) int {
	if lines[0] == ".." && untilBlank(lines) == 1 {
		return 1 // an empty comment, which takes no block with it
	}
	if found := footnote.FindStringSubmatch(lines[0]); found != nil {
		return p.item(lines, found[0], found[1]+" ")
	}
	count := 1 + indented(lines[1:])
	if found := directive.FindStringSubmatch(lines[0]); found != nil {
		below := dedent(lines[1:count])
		headEnd := untilBlank(below)
		optionsStart := countWhile(below[:headEnd], func(line string) bool { return !option.MatchString(line) })
		p.directive(strings.ToLower(found[1]), append([]string{found[2]}, dedent(below[:optionsStart])...), dedent(below[headEnd:]))
	}
	return count
}

// directive takes the lines before any options as head.
func (p *rstParser) directive(name string, head, body []string) {
	label, isLabelled := labels[name]
	switch {
	case slices.Contains(showNothing, name):
	case name == "title":
		p.title = oneLine(strings.Join(head, " "))
	case slices.Contains(showCode, name):
		p.add(strings.Join(slices.Concat(head[1:], body), "\n"))
	case slices.Contains(showAsTyped, name):
		p.add(strings.Join(slices.Concat(head, body), "\n"))
	case name == "parsed-literal":
		p.add(p.inline(strings.Join(slices.Concat(head, body), "\n")))
	case slices.Contains(showOnlyBody, name):
		p.blocks(body)
	case name == "list-table":
		p.addTerm(p.inline(strings.Join(head, " ")))
		p.listTable(body)
	case isLabelled:
		p.lead += label
		if strings.HasSuffix(label, "version ") && len(head) > 1 {
			head[0] += ":"
		}
		p.blocks(slices.Concat(head, body))
		p.endLead()
	default:
		p.addTerm(p.signature(name, head))
		p.blocks(body)
		p.endLead()
	}
}

var titled = strings.Fields("admonition centered rubric sidebar table topic")

// signature reads markup only in a title, since the stars in f(*args, **keywords) are none.
func (p *rstParser) signature(name string, head []string) string {
	text := strings.Join(head, "\n")
	if slices.Contains(titled, name) || strings.Contains(text, "`") {
		return p.inline(text)
	}
	return strings.NewReplacer("\\\n", " ", `\*`, "*").Replace(text)
}

var (
	substitution = regexp.MustCompile(`^ *\.\. +\|([^|]+)\| +([\w-]+)::(.*)`)
	codePoint    = regexp.MustCompile(`^(?i:0x|x|\\x|U\+|u|\\u|&#x)([[:xdigit:]]+);?$`)
)

// substitutionsIn finds the definitions first, since they may follow their uses. An image's is empty.
func substitutionsIn(lines []string) map[string]string {
	defined := map[string]string{}
	for i, line := range lines {
		found := substitution.FindStringSubmatch(line)
		if found == nil {
			continue
		}
		margin := strings.Repeat(" ", marginOf(lines[i:i+1])+1)
		more := countWhile(lines[i+1:], func(line string) bool { return strings.HasPrefix(line, margin) })
		switch found[2] {
		case "replace":
			defined[found[1]] = oneLine(found[3] + " " + strings.Join(lines[i+1:i+1+more], " "))
		case "unicode":
			defined[found[1]] = characters(found[3])
		default:
			defined[found[1]] = ""
		}
	}
	return defined
}

func characters(codes string) (text string) {
	codes, _, _ = strings.Cut(codes, " .. ")
	for code := range strings.FieldsSeq(codes) {
		number, err := strconv.ParseInt(codePoint.ReplaceAllString(code, "0x$1"), 0, 32)
		if err == nil {
			code = string(rune(number))
		}
		text += code
	}
	return text
}
