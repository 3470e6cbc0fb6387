package groups

import (
	"encoding/csv"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/forage/forage/internal/table"
)

// marks flag the intervals that leave something out.
var marks = []struct{ leftOut, sign, meaning string }{
	{"seeds", "†", "The interval leaves out how seeds vary, for a group that has only one."},
	{"questions", "‡", "The interval leaves out how questions vary, since each seed has only one score."},
}

// A shown cell has its interval apart, which LaTeX puts on a line of its own.
type shown struct{ value, interval string }

type shownRow struct {
	label, seeds string
	cells        []shown
}

// Text returns the table for a terminal.
func (t *Table) Text() string {
	return table.Text(t.flat(table.OneLine)) + "\n" + strings.Join(t.legend(), "\n") + "\n"
}

// Markdown returns the table, and a paragraph that explains it.
func (t *Table) Markdown() string {
	return table.Markdown(t.flat(table.InMarkdown)) + "\n" + table.InMarkdown(strings.Join(t.legend(), " ")) + "\n"
}

// LaTeX returns a tabular, under comments from which to write its caption.
func (t *Table) LaTeX() string {
	scores, differences := t.show(table.InLaTeX)
	comment := "% " + strings.Join(t.legend(), "\n% ") + "\n"
	return comment + table.LaTeX([][]string{t.header(table.InLaTeX)}, stacked(scores), stacked(differences))
}

// Names lists the users' own texts in the table.
func (t *Table) Names() (names []string) {
	for _, r := range t.rows {
		names = append(names, r.label)
	}
	for _, col := range t.columns {
		names = append(names, col.name)
	}
	return names
}

func (t *Table) header(escape func(string) string) []string {
	header := []string{"method", "seeds"}
	for _, col := range t.columns {
		name := col.name
		if col.questions > 0 {
			name += fmt.Sprintf(" (n = %d)", col.questions)
		}
		header = append(header, escape(name))
	}
	return header
}

func (t *Table) flat(escape func(string) string) [][]string {
	rows := [][]string{t.header(escape)}
	for _, r := range slices.Concat(t.show(escape)) {
		cells := []string{r.label, r.seeds}
		for _, cell := range r.cells {
			cells = append(cells, strings.TrimSpace(cell.value+" "+cell.interval))
		}
		rows = append(rows, cells)
	}
	return rows
}

// inMath spells the numbers, which hold none of a user's text.
var inMath = strings.NewReplacer("±", `\pm`, "†", `{}^\dagger`, "‡", `{}^\ddagger`)

func stacked(rows []shownRow) (lines [][]string) {
	math := func(style, text string) string {
		if text == "" {
			return ""
		}
		return "{" + style + "$" + inMath.Replace(text) + "$}"
	}
	for _, r := range rows {
		values, intervals := []string{r.label, r.seeds}, []string{"", ""}
		for _, cell := range r.cells {
			values = append(values, math("", cell.value))
			intervals = append(intervals, math(`\scriptsize`, cell.interval))
		}
		lines = append(lines, values)
		if strings.Join(intervals, "") != "" {
			lines = append(lines, intervals)
		}
	}
	return lines
}

// show words the rows of scores, and the rows of their differences.
func (t *Table) show(escape func(string) string) (scores, differences []shownRow) {
	for _, r := range t.rows {
		fewest, most := r.seeds()
		seeds := strconv.Itoa(most)
		if fewest < most {
			seeds = fmt.Sprintf("%d to %d", fewest, most)
		}
		var own, gaps []shown
		for _, cell := range r.cells {
			own = append(own, cell.showScore())
			gaps = append(gaps, cell.showDifference())
		}
		scores = append(scores, shownRow{escape(r.label), seeds, own})
		if r.baseline != nil {
			differences = append(differences, shownRow{escape(r.label + " − " + r.baseline.label), "", gaps})
		}
	}
	return scores, differences
}

func (c *Cell) showScore() shown {
	if c == nil {
		return shown{}
	}
	s := c.show("%.3f")
	if c.SD != nil {
		s.value += fmt.Sprintf(" ± %.3f", *c.SD)
	}
	return s
}

func (c *Cell) showDifference() shown {
	if c == nil || c.Difference == nil {
		return shown{}
	}
	return c.Difference.show("%+.3f")
}

func (e Estimate) show(format string) shown {
	s := shown{value: fmt.Sprintf(format, e.Mean)}
	if e.Interval != nil {
		s.interval = fmt.Sprintf("["+format+", "+format+"]", e.Interval[0], e.Interval[1])
	}
	for _, mark := range marks {
		if slices.Contains(e.LeavesOut, mark.leftOut) {
			s.interval += mark.sign
		}
	}
	return s
}

func (t *Table) legend() []string {
	lines := []string{"Each score is " + t.metric + ": the mean ± the standard deviation over seeds, with a 95% interval in brackets."}
	for _, mark := range marks {
		if slices.ContainsFunc(t.Cells(), func(c *Cell) bool { return c.leavesOut(mark.leftOut) }) {
			lines = append(lines, mark.sign+" "+mark.meaning)
		}
	}
	return lines
}

func (c *Cell) leavesOut(source string) bool {
	return slices.Contains(c.LeavesOut, source) || c.Difference != nil && slices.Contains(c.Difference.LeavesOut, source)
}

// csvFields are each data set's columns.
var csvFields = []string{
	"n", "seeds", "mean", "sd", "low", "high", "leaves_out", "difference", "difference_low", "difference_high", "difference_leaves_out",
}

// CSV returns a row for each group and mode, with each number in a field of its own.
func (t *Table) CSV() string {
	header := []string{"group", "mode", "metric", "baseline", "baseline_mode"}
	for _, col := range t.columns {
		for _, field := range csvFields {
			header = append(header, table.InCSV(col.name+" "+field))
		}
	}
	lines := [][]string{header}
	for _, r := range t.rows {
		line := []string{table.InCSV(r.group.name), table.InCSV(string(r.mode)), t.metric, "", ""}
		if r.baseline != nil {
			line[3], line[4] = table.InCSV(r.baseline.group.name), table.InCSV(string(r.baseline.mode))
		}
		for _, cell := range r.cells {
			fields := cell.fields()
			for _, field := range csvFields {
				line = append(line, fields[field])
			}
		}
		lines = append(lines, line)
	}
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll(lines) // to memory
	return text.String()
}

func (c *Cell) fields() map[string]string {
	if c == nil {
		return nil
	}
	number := func(x float64) string { return strconv.FormatFloat(x, 'f', 6, 64) }
	fields := map[string]string{"seeds": strconv.Itoa(len(c.Seeds))}
	add := func(e Estimate, name, prefix string) {
		fields[name] = number(e.Mean)
		fields[prefix+"leaves_out"] = strings.Join(e.LeavesOut, " ")
		if e.Interval != nil {
			fields[prefix+"low"], fields[prefix+"high"] = number(e.Interval[0]), number(e.Interval[1])
		}
	}
	add(c.Estimate, "mean", "")
	if c.N > 0 {
		fields["n"] = strconv.Itoa(c.N)
	}
	if c.SD != nil {
		fields["sd"] = number(*c.SD)
	}
	if c.Difference != nil {
		add(c.Difference.Estimate, "difference", "difference_")
	}
	return fields
}
