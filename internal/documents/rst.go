package documents

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// An rstParser writes reStructuredText into an outline. It refuses nothing: what it does not recognise is a paragraph.
type rstParser struct {
	outline
	substitutions map[string]string
	styles        []string // of headings, whose levels follow from the order in which they first appear
	title         string   // as a directive states it
	depth         int
}

func readRST(text string) (Document, error) {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = expandTabs(strings.TrimRightFunc(line, unicode.IsSpace))
	}
	p := rstParser{substitutions: substitutionsIn(lines)}
	p.blocks(lines)
	return p.document(p.title, ""), nil
}

// deepest bounds the stack. What is nested further is kept as it is written.
const deepest = 100

var (
	bullet     = regexp.MustCompile(`^[-*+•‣⁃]( +|$)`)
	enumerator = regexp.MustCompile(`^(\(?(\d+|#|[a-zA-Z]|[ivx]+)\)|(\d+|#|[a-zA-Z]|[ivx]+)\.)( +|$)`)
	field      = regexp.MustCompile("^:([^:`\\s][^`]*?):( +|$)")
)

func (p *rstParser) blocks(lines []string) {
	p.depth++
	defer func() { p.depth-- }()
	if p.depth > deepest {
		p.add(strings.Join(lines, "\n"))
		return
	}
	for len(lines) > 0 {
		lines = lines[p.block(lines):]
	}
}

// block reads what the lines start with, and returns how many it took.
func (p *rstParser) block(lines []string) int {
	first := lines[0]
	switch {
	case first == "":
		return 1
	case first[0] == ' ':
		count := indented(lines)
		p.blocks(dedent(lines[:count]))
		return count
	case first == ".." || strings.HasPrefix(first, ".. ") || strings.HasPrefix(first, "__ "):
		return p.explicit(lines)
	case gridBorder.MatchString(first):
		return p.gridTable(lines)
	case simpleBorder.MatchString(first):
		return p.simpleTable(lines)
	}
	if count := p.heading(lines); count > 0 {
		return count
	}
	switch {
	case strings.HasPrefix(first, ">>>"):
		count := untilBlank(lines)
		p.add(strings.Join(lines[:count], "\n"))
		return count
	case first == "|" || strings.HasPrefix(first, "| "):
		return p.lineBlock(lines)
	case bullet.MatchString(first):
		return p.item(lines, bullet.FindString(first), "- ")
	case startsEnumerated(lines):
		marker := enumerator.FindString(first)
		return p.item(lines, marker, strings.Replace(strings.TrimSpace(marker), "#.", "-", 1)+" ")
	case field.MatchString(first):
		found := field.FindStringSubmatch(first)
		return p.item(lines, found[0], p.inline(found[1])+": ")
	}
	return p.paragraph(lines)
}

// heading returns 0 if the lines start with neither a heading nor a rule.
func (p *rstParser) heading(lines []string) (count int) {
	line := func(i int) string { return strings.Join(lines[min(i, len(lines)):min(i+1, len(lines))], "") }
	var text, style string
	switch {
	case isAdornment(line(0)) && line(1) == "" && len(line(0)) >= 4:
		return 1
	case isAdornment(line(0)) && line(1) != "" && line(2) == line(0):
		text, style, count = line(1), "over"+line(0)[:1], 3
	case isAdornment(line(1)) && len(line(1)) >= min(4, len([]rune(line(0)))):
		text, style, count = line(0), line(1)[:1], 2
	default:
		return 0
	}
	if !slices.Contains(p.styles, style) {
		p.styles = append(p.styles, style)
	}
	p.addHeading(slices.Index(p.styles, style)+1, p.inline(text))
	return count
}

func isAdornment(line string) bool {
	return line != "" && strings.Contains("!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~", line[:1]) && strings.Trim(line, line[:1]) == ""
}

// startsEnumerated tells an item from a paragraph that starts with an initial.
func startsEnumerated(lines []string) bool {
	return enumerator.MatchString(lines[0]) && (len(lines) == 1 || indented(lines[1:2]) == 1 || enumerator.MatchString(lines[1]))
}

// item reads the body that follows a marker, and puts lead in the marker's place.
func (p *rstParser) item(lines []string, marker, lead string) int {
	count := 1 + indented(lines[1:])
	rest := lines[1:count]
	margin := marginOf(rest)
	if !field.MatchString(marker) && marker != lines[0] {
		margin = min(margin, len([]rune(marker)))
	}
	p.lead += lead
	p.blocks(append([]string{lines[0][len(marker):]}, cutMargin(rest, margin)...))
	p.endLead()
	return count
}

func (p *rstParser) lineBlock(lines []string) int {
	count := untilBlank(lines)
	text := strings.ReplaceAll("\n"+strings.Join(lines[:count], "\n"), "\n ", " ")
	var shown []string
	for line := range strings.SplitSeq(text, "\n|") {
		shown = append(shown, oneLine(p.inline(line)))
	}
	p.add(strings.Join(shown, "\n"))
	return count
}

// paragraph also reads the definition of a term, or the code that "::" announces.
func (p *rstParser) paragraph(lines []string) int {
	count := 1
	for count < len(lines) && lines[count] != "" && lines[count][0] != ' ' {
		count++
	}
	text := strings.Join(lines[:count], " ")
	text, announcesCode := strings.CutSuffix(text, "::")
	below := dedent(lines[count : count+indented(lines[count:])])
	switch {
	case announcesCode:
		if text != "" && !strings.HasSuffix(text, " ") {
			text += ":"
		}
		p.add(oneLine(p.inline(text)))
		p.add(strings.Join(below, "\n"))
	case count == 1 && len(below) > 0 && below[0] != "":
		p.addTerm(p.inline(text))
		p.blocks(below)
		p.endLead()
	default:
		p.add(oneLine(p.inline(text)))
		return count
	}
	return count + len(below)
}

// indented counts the first lines that are indented or blank.
func indented(lines []string) int {
	return countWhile(lines, func(line string) bool { return line == "" || line[0] == ' ' })
}

func untilBlank(lines []string) int {
	return countWhile(lines, func(line string) bool { return line != "" })
}

func countWhile(lines []string, holds func(string) bool) (count int) {
	for count < len(lines) && holds(lines[count]) {
		count++
	}
	return count
}

func marginOf(lines []string) int {
	margin := -1
	for _, line := range lines {
		if spaces := len(line) - len(strings.TrimLeft(line, " ")); line != "" && (margin < 0 || spaces < margin) {
			margin = spaces
		}
	}
	return max(margin, 0)
}

func cutMargin(lines []string, margin int) []string {
	cut := make([]string, len(lines))
	for i, line := range lines {
		cut[i] = line[min(margin, len(line)):]
	}
	return cut
}

func dedent(lines []string) []string { return cutMargin(lines, marginOf(lines)) }

func expandTabs(line string) string {
	if !strings.Contains(line, "\t") {
		return line
	}
	var expanded []rune
	for _, r := range line {
		if r == '\t' {
			expanded = append(expanded, slices.Repeat([]rune{' '}, 8-len(expanded)%8)...)
		} else {
			expanded = append(expanded, r)
		}
	}
	return string(expanded)
}
