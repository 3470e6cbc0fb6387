package groups

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/spread"
	"github.com/forage/forage/train/eval"
)

// A Table has a row for each group and mode, and a column for each data set.
type Table struct {
	metric  string
	columns []column
	rows    []*row
}

type column struct {
	data      dataSet
	name      string
	questions int // 0 for the runs' logged means
}

type row struct {
	group    *group
	mode     eval.Mode
	label    string
	baseline *row
	cells    []*Cell // nil where the group has no score
}

// A Cell is one group's score on one data set, in one mode.
type Cell struct {
	Group  string    `json:"group"`
	Mode   eval.Mode `json:"mode"`
	Data   string    `json:"data"`
	Metric string    `json:"metric"`
	N      int       `json:"n,omitempty"`
	Seeds  []Seed    `json:"seeds"`
	SD     *float64  `json:"sd,omitempty"`
	Estimate
	Difference *Difference `json:"difference,omitempty"`

	scores spread.Scores
}

// A Seed is one member's mean.
type Seed struct {
	Path string  `json:"path"`
	Mean float64 `json:"mean"`
}

// An Estimate is a mean with its 95% interval.
type Estimate struct {
	Mean      float64     `json:"mean"`
	Interval  *[2]float64 `json:"interval,omitempty"`
	LeavesOut []string    `json:"interval_leaves_out,omitempty"` // seeds or questions
}

// A Difference is a cell's score less its baseline's.
type Difference struct {
	Baseline string    `json:"baseline"`
	Mode     eval.Mode `json:"baseline_mode"`
	Estimate
}

// Score makes the table of one metric.
func (c *Comparison) Score(metric string) (*Table, error) {
	sheets, err := c.readSheets(metric)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(sheets, func(s *sheet) bool { return len(s.scores) > 0 }) {
		return nil, fmt.Errorf("no question in %s or the other results has a score for %s", sheets[0].path, metric)
	}
	t := &Table{metric: metric, rows: rowsOf(sheets)}
	if t.columns, err = columnsOf(sheets); err != nil {
		return nil, err
	}
	for i := range t.columns {
		if err := c.fill(t, &t.columns[i], sheets); err != nil {
			return nil, err
		}
	}
	for _, r := range t.rows {
		c.checkRow(t, r)
		r.subtractBaseline()
	}
	return t, nil
}

// Cells lists the cells that have a score, row by row.
func (t *Table) Cells() (cells []*Cell) {
	for _, r := range t.rows {
		cells = append(cells, r.cells...)
	}
	return slices.DeleteFunc(cells, func(c *Cell) bool { return c == nil })
}

// rowsOf sets each later group against the first group's same mode, or else its first. A group alone has its modes compared.
func rowsOf(sheets []*sheet) (rows []*row) {
	hasModes := slices.ContainsFunc(sheets, func(s *sheet) bool { return s.mode != sheets[0].mode })
	isAlone := sheets[0].group == sheets[len(sheets)-1].group
	for _, s := range sheets {
		if slices.ContainsFunc(rows, func(r *row) bool { return r.holds(s) }) {
			continue
		}
		r := &row{group: s.group, mode: s.mode, label: s.group.name}
		if hasModes {
			r.label += " (" + string(s.mode) + ")"
		}
		if len(rows) > 0 && (isAlone || s.group != rows[0].group) {
			same := slices.IndexFunc(rows, func(other *row) bool { return other.group == rows[0].group && other.mode == s.mode })
			r.baseline = rows[max(same, 0)]
		}
		rows = append(rows, r)
	}
	return rows
}

func (r *row) holds(s *sheet) bool { return s.group == r.group && s.mode == r.mode }

// columnsOf names each data set by its source or its file's bare name, unless two would then be alike.
func columnsOf(sheets []*sheet) (columns []column, err error) {
	var firsts []*sheet
	for _, s := range sheets {
		if slices.ContainsFunc(firsts, func(first *sheet) bool { return first.data.hash == s.data.hash }) {
			continue
		}
		if i := slices.IndexFunc(firsts, func(first *sheet) bool { return first.data.name == s.data.name }); i >= 0 {
			return nil, fmt.Errorf("%s and %s were scored on different data, though both name it %s: evaluate them on the same",
				firsts[i].path, s.path, s.data.name)
		}
		firsts = append(firsts, s)
	}
	for _, s := range firsts {
		name := s.data.label()
		if slices.ContainsFunc(firsts, func(other *sheet) bool { return other != s && other.data.label() == name }) {
			name = s.data.name
		}
		columns = append(columns, column{data: s.data, name: name})
	}
	return columns, nil
}

func (d dataSet) label() string {
	if d.source != "" {
		return d.source
	}
	return bare(d.name)
}

func bare(path string) string {
	name := filepath.Base(path)
	if strings.Contains(path, " + ") || strings.ContainsAny(name, "*?[") { // several files, or a pattern of shards
		return path
	}
	for _, ending := range []string{".gz", ".zst", ".jsonl", ".json", ".parquet", ".csv", ".tsv"} {
		name = strings.TrimSuffix(name, ending)
	}
	return cmp.Or(name, path)
}

// fill adds a column's cell to each row.
func (c *Comparison) fill(t *Table, col *column, all []*sheet) error {
	sheets := slices.DeleteFunc(slices.Clone(all), func(s *sheet) bool { return s.data.hash != col.data.hash || len(s.scores) == 0 })
	questions, err := c.sharedQuestions(col.name, sheets)
	if err != nil {
		return err
	}
	if c.hasResults() {
		col.questions = len(questions)
	}
	for _, r := range t.rows {
		seeds := slices.DeleteFunc(slices.Clone(sheets), func(s *sheet) bool { return !r.holds(s) })
		if len(seeds) == 0 {
			r.cells = append(r.cells, nil)
			continue
		}
		if err := c.checkSeeds(seeds); err != nil {
			return err
		}
		cell := &Cell{Group: r.group.name, Mode: r.mode, Data: col.name, Metric: t.metric, N: col.questions}
		cell.score(seeds, questions)
		r.cells = append(r.cells, cell)
	}
	c.checkSetups(sheets)
	return nil
}

// sharedQuestions returns those that every sheet has, so that all of a column's cells are of the same questions.
func (c *Comparison) sharedQuestions(data string, sheets []*sheet) ([]question, error) {
	if len(sheets) == 0 {
		return nil, nil
	}
	shared := slices.SortedFunc(maps.Keys(sheets[0].scores), func(a, b question) int { return a.number - b.number })
	most, shortest := 0, sheets[0]
	for _, s := range sheets {
		shared = slices.DeleteFunc(shared, func(q question) bool {
			_, isScored := s.scores[q]
			return !isScored
		})
		if len(shared) == 0 {
			return nil, fmt.Errorf("%s has no question of %s in common with the results before it", s.path, data)
		}
		most = max(most, s.asked)
		if len(s.scores) < len(shortest.scores) {
			shortest = s
		}
	}
	if len(shared) < most {
		c.warn("only %d of %d questions of %s have a score in every file, and the rest are left out: %s has %d",
			len(shared), most, data, shortest.path, len(shortest.scores))
	}
	return shared, nil
}

func (c *Cell) score(seeds []*sheet, questions []question) {
	for _, s := range seeds {
		scores := make([]float64, len(questions))
		for i, q := range questions {
			scores[i] = s.scores[q]
		}
		c.scores = append(c.scores, scores)
	}
	for i, mean := range c.scores.BySeed() {
		c.Seeds = append(c.Seeds, Seed{seeds[i].path, mean})
	}
	if len(seeds) > 1 {
		c.SD = new(c.scores.Deviation())
	}
	c.Estimate = bounded(spread.Mean(c.scores), 0)
}

func (r *row) subtractBaseline() {
	if r.baseline == nil {
		return
	}
	for i, cell := range r.cells {
		if from := r.baseline.cells[i]; cell != nil && from != nil {
			cell.Difference = &Difference{from.Group, from.Mode, bounded(spread.Difference(from.scores, cell.scores), -1)}
		}
	}
}

// bounded cuts an interval to what is possible, since every score is from 0 to 1.
func bounded(e spread.Estimate, least float64) Estimate {
	result := Estimate{Mean: e.Mean}
	if !e.HasMargin {
		return result
	}
	result.Interval = &[2]float64{max(e.Mean-e.Margin, least), min(e.Mean+e.Margin, 1)}
	if e.LacksSeeds {
		result.LeavesOut = append(result.LeavesOut, "seeds")
	}
	if e.LacksQuestions {
		result.LeavesOut = append(result.LeavesOut, "questions")
	}
	return result
}
