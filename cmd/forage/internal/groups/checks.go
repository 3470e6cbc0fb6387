package groups

import (
	"fmt"
	"slices"

	"github.com/forage/forage/internal/curves"
	"github.com/forage/forage/train/eval"
)

// checkSeeds looks for what would be counted as another seed of a cell, and is none.
func (c *Comparison) checkSeeds(seeds []*sheet) error {
	g := seeds[0].group
	var runs []curves.Run
	for i, s := range seeds {
		j := slices.IndexFunc(seeds[:i], func(other *sheet) bool { return other.setup.ModelHash == s.setup.ModelHash })
		isRepeat := j >= 0 && s.setup.ModelHash != ""
		// The names must agree too, since the hash of a model on a server does not cover its weights.
		if isRepeat && seeds[j].setup.Model == s.setup.Model && seeds[j].setup.SettingsHash == s.setup.SettingsHash {
			return fmt.Errorf("%s and %s are results of the same weights under the same settings, so they are not two seeds of %q: "+
				"leave one out, or give it a group of its own", seeds[j].path, s.path, g.name)
		}
		if isRepeat {
			c.warn("in %q, %s and %s have the same model's hash, so the spread may not be that of training", g.name, seeds[j].path, s.path)
		} else if r, isFound := curves.OfCheckpoint(s.setup.Model); isFound {
			runs = append(runs, r)
		}
	}
	c.checkRuns(g, runs)
	return nil
}

// checkSetups compares each of a column's sheets with the first in its mode, since modes differ in their corpus by design.
func (c *Comparison) checkSetups(sheets []*sheet) {
	for _, s := range sheets {
		first := sheets[slices.IndexFunc(sheets, func(other *sheet) bool { return other.mode == s.mode })]
		if first == s && s.setup.Metric != sheets[0].setup.Metric {
			first = sheets[0]
		}
		if first == s {
			continue
		}
		for _, mismatch := range eval.Mismatches(first.setup, s.setup) {
			c.warn("between %s and %s, %s", first.path, s.path, mismatch)
		}
		if first.step != s.step {
			c.warn("%s was last scored at step %d, and %s at step %d", first.path, first.step, s.path, s.step)
		}
	}
}

func (c *Comparison) checkRow(t *Table, r *row) {
	_, most := r.seeds()
	for i, cell := range r.cells {
		switch data := t.columns[i].name; {
		case cell == nil:
			c.warn("%q has no %s on %s", r.label, t.metric, data)
		case len(cell.Seeds) < most:
			c.warn("only %d of the %d seeds of %q have %s on %s", len(cell.Seeds), most, r.label, t.metric, data)
		case cell.Interval != nil && cell.Interval[1]-cell.Interval[0] < 1e-12:
			c.warn("every score of %q on %s is the same, so its interval has no width and says nothing", r.label, data)
		}
	}
	if most == 1 {
		c.warn("%q has one seed, so nothing shows how its seeds vary", r.label)
	}
	if runs := len(r.group.runs); c.hasResults() && runs > 0 && runs != most {
		c.warn("the runs of %q number %d, and its seeds with results %d: the table is of the results alone", r.label, runs, most)
	}
}

// seeds returns the fewest and the most that the row's cells have.
func (r *row) seeds() (fewest, most int) {
	var counts []int
	for _, cell := range r.cells {
		if cell != nil {
			counts = append(counts, len(cell.Seeds))
		}
	}
	if counts == nil {
		return 0, 0
	}
	return slices.Min(counts), slices.Max(counts)
}
