package documents

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
)

// An outline collects the headings and paragraphs that a parser finds.
type outline struct {
	parts []part
	lead  string // goes before the next paragraph: a list's marker, or the term that it defines
}

// A part is a heading and what follows it. What comes before the first heading has level 0.
type part struct {
	level      int
	heading    string
	paragraphs []string
}

var unseen = strings.NewReplacer("\u00ad", "", "\u200b", "", "\ufeff", "")

// oneLine also takes out soft hyphens and spaces of no width, which would part a word for the search.
func oneLine(text string) string { return strings.Join(strings.Fields(unseen.Replace(text)), " ") }

func (o *outline) addHeading(level int, text string) {
	o.endLead()
	if heading := oneLine(text); heading != "" {
		o.parts = append(o.parts, part{level: level, heading: heading})
	}
}

// add takes a paragraph, a block of code or a table, whose lines stay as they are.
func (o *outline) add(text string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	if len(o.parts) == 0 {
		o.parts = []part{{}}
	}
	last := &o.parts[len(o.parts)-1]
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = strings.TrimRightFunc(line, unicode.IsSpace)
	}
	last.paragraphs = append(last.paragraphs, o.lead+strings.Trim(strings.Join(lines, "\n"), "\n"))
	o.lead = ""
}

// addTerm keeps a term in one paragraph with the start of its definition, so that a passage seldom ends between them.
func (o *outline) addTerm(text string) {
	if term := oneLine(text); term != "" {
		o.lead += term + "\n"
	}
}

// endLead keeps a term that no paragraph followed, and forgets a bare marker.
func (o *outline) endLead() {
	lead := o.lead
	o.lead = ""
	if strings.Contains(lead, "\n") {
		o.add(lead)
	}
}

// addTable writes a row a line.
func (o *outline) addTable(rows [][]string) {
	var lines []string
	for _, cells := range rows {
		if strings.Join(cells, "") != "" {
			lines = append(lines, strings.TrimSpace(strings.Join(cells, " | ")))
		}
	}
	o.add(strings.Join(lines, "\n"))
}

// flat returns all the text in one line, as for a table's cell.
func (o *outline) flat() string {
	o.endLead()
	var texts []string
	for _, p := range o.parts {
		texts = append(texts, p.heading)
		texts = append(texts, p.paragraphs...)
	}
	return oneLine(strings.Join(texts, " "))
}

// topHeading returns the place of a first heading that stands above all the others, or -1.
// It must open the document or be of level 1, or it would only be the one section of a short text.
func (o *outline) topHeading() int {
	first := slices.IndexFunc(o.parts, func(p part) bool { return p.level > 0 })
	if first < 0 || first > 0 && o.parts[first].level > 1 {
		return -1
	}
	if slices.ContainsFunc(o.parts[first+1:], func(p part) bool { return p.level <= o.parts[first].level }) {
		return -1
	}
	return first
}

// document takes as its title the stated one, or else the top heading, or else the fallback.
func (o *outline) document(stated, fallback string) Document {
	o.endLead()
	top := ""
	if at := o.topHeading(); at >= 0 {
		top = o.parts[at].heading
	}
	d := Document{Title: cmp.Or(stated, top, fallback)}
	var open []part
	for i, p := range o.parts {
		open = slices.DeleteFunc(open, func(above part) bool { return above.level >= p.level })
		if p.level > 0 && p.heading != d.Title {
			open = append(open, p)
		}
		hasSubsection := i+1 < len(o.parts) && o.parts[i+1].level > p.level
		if len(p.paragraphs) == 0 && !hasSubsection || Shorten(p.heading) != p.heading { // which no title would show whole
			p.paragraphs = slices.Insert(p.paragraphs, 0, p.heading)
		}
		section := Section{Text: strings.Join(p.paragraphs, "\n\n")}
		for _, above := range open {
			section.Headings = append(section.Headings, above.heading)
		}
		if section.Text != "" {
			d.Sections = append(d.Sections, section)
		}
	}
	return d
}
