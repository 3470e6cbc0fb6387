package groups

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/forage/forage/internal/curves"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/train/eval"
)

// A sheet holds one seed's scores on one data set, in one mode.
type sheet struct {
	group  *group
	path   string
	mode   eval.Mode
	data   dataSet
	scores map[question]float64
	asked  int        // the questions, including any that lack the metric
	setup  eval.Setup // of a file of results
	step   int        // of a run, whose one score is a mean and stands under the zero question
}

// A dataSet is known by its hash, since its file may have had other names.
type dataSet struct {
	name, hash string
	source     string // if it is one of several in its file
}

type question struct {
	number   int
	id, text string
}

func dataOf(row eval.Row) dataSet {
	if row.Source == "" {
		return dataSet{name: row.File, hash: row.Setup.DataHash}
	}
	return dataSet{row.File + ": " + row.Source, row.Setup.DataHash + " " + row.Source, row.Source}
}

// readSheets takes the results if there are any, and otherwise what the runs logged of their held-out scores.
func (c *Comparison) readSheets(metric string) (sheets []*sheet, err error) {
	if !c.hasResults() {
		return c.readLogs(metric)
	}
	files := 0
	for _, g := range c.groups {
		files += len(g.results)
	}
	reading := progress.Start("Reading results", files, "files")
	defer reading.End()
	for _, g := range c.groups {
		if g.results == nil {
			return nil, fmt.Errorf("the group %q has only runs, which keep no score for each question, and another has results: "+
				"add the file that forage eval --model %s --out writes", g.name, g.runs[0].Dir)
		}
		for _, path := range g.results {
			more, err := readResults(g, path, metric)
			if err != nil {
				return nil, err
			}
			sheets = append(sheets, more...)
			reading.Done()
		}
	}
	return sheets, nil
}

func (c *Comparison) hasResults() bool {
	return slices.ContainsFunc(c.groups, func(g *group) bool { return g.results != nil })
}

func readResults(g *group, path, metric string) (sheets []*sheet, err error) {
	rows, err := eval.ReadRows(path)
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 {
		return nil, fmt.Errorf("%s:1: the file holds no results", path)
	}
	type place struct{ sheet, number int }
	seen := map[place]int{}
	for n, row := range rows {
		i := slices.IndexFunc(sheets, func(s *sheet) bool { return s.mode == row.Mode && s.data.hash == dataOf(row).hash })
		if i < 0 {
			i = len(sheets)
			s := &sheet{group: g, path: path, mode: row.Mode, data: dataOf(row), setup: row.Setup, scores: map[question]float64{}}
			sheets = append(sheets, s)
		}
		if row.Setup.ModelHash != sheets[i].setup.ModelHash {
			return nil, fmt.Errorf("%s:%d: the row is of another model than those before it: give each seed a file of its own", path, n+1)
		}
		if first := seen[place{i, row.Number}]; first > 0 {
			return nil, fmt.Errorf("%s:%d: the row repeats the question of line %d: give each seed a file of its own", path, n+1, first)
		}
		seen[place{i, row.Number}] = n + 1
		sheets[i].asked++
		if score, isScored := row.Scores()[metric]; isScored {
			sheets[i].scores[question{row.Number, row.ID, row.Question}] = score
		}
	}
	return sheets, nil
}

// HasScores reports whether any member has held-out scores. Runs that have none can still be plotted.
func (c *Comparison) HasScores() bool {
	return c.hasResults() || slices.ContainsFunc(c.groups, func(g *group) bool {
		return slices.ContainsFunc(g.runs, func(r curves.Run) bool { return r.Last("eval/em") != nil })
	})
}

func (c *Comparison) readLogs(metric string) (sheets []*sheet, err error) {
	key := "eval/" + metric
	for _, g := range c.groups {
		for _, r := range g.runs {
			line := r.Last(key)
			if line == nil || len(r.HeldOut) == 0 {
				return nil, fmt.Errorf("%s has logged no %s: train with --eval-data, "+
					"or give the file that forage eval --model %[1]s --out writes", r.Dir, key)
			}
			for _, name := range keysBySet(line, key) {
				sheets = append(sheets, &sheet{
					group: g, path: r.Dir, mode: eval.Agent, data: heldOut(r, strings.TrimPrefix(name[len(key):], "/")),
					scores: map[question]float64{{}: line[name]}, asked: 1, step: int(line["step"]), setup: setupOf(r),
				})
			}
		}
	}
	return sheets, nil
}

// keysBySet returns the keys of a metric for each data set, or else the one for all of them together.
func keysBySet(line map[string]float64, key string) []string {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(line)), func(name string) bool { return !strings.HasPrefix(name, key+"/") })
	if len(keys) == 0 {
		return []string{key}
	}
	return keys
}

// heldOut names one of a run's held-out sets, or with no name all of them together.
func heldOut(r curves.Run, set string) dataSet {
	var names, hashes []string
	for _, file := range r.HeldOut[:len(r.HeldOut)-1] {
		names = append(names, filepath.Base(file.Name))
		hashes = append(hashes, file.SHA256)
	}
	slices.Sort(hashes)
	hash := strings.Join(append(hashes, set), " ")
	if set == "" {
		return dataSet{name: strings.Join(names, " + "), hash: hash}
	}
	return dataSet{name: set, hash: hash}
}

func setupOf(r curves.Run) eval.Setup {
	corpus := r.HeldOut[len(r.HeldOut)-1]
	return eval.Setup{Corpus: corpus.Name, CorpusHash: corpus.SHA256, Metric: r.Scoring()}
}
