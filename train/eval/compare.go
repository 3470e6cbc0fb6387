package eval

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/train/internal/probe"
)

// A System is one mode's rows from one file of results.
type System struct {
	Name string
	Rows []Row
}

// Systems parts a file's rows by mode, in order of appearance.
func Systems(name string, rows []Row) (systems []System) {
	for _, row := range rows {
		i := slices.IndexFunc(systems, func(s System) bool { return s.Rows[0].Mode == row.Mode })
		if i < 0 {
			i = len(systems)
			systems = append(systems, System{Name: name + " " + string(row.Mode)})
		}
		systems[i].Rows = append(systems[i].Rows, row)
	}
	return systems
}

// A Difference compares two systems on the questions of one file that both have answered.
type Difference struct {
	Data       string     `json:"data"`
	Baseline   string     `json:"baseline"`
	Other      string     `json:"other"`
	Metric     string     `json:"metric"`
	N          int        `json:"n"`
	From       float64    `json:"baseline_mean"`
	To         float64    `json:"other_mean"`
	Difference float64    `json:"difference"`
	Interval   [2]float64 `json:"interval"` // 95%, by bootstrap over the paired differences
	Warnings   []string   `json:"warnings,omitempty"`
}

var metrics = []struct {
	name string
	of   func(Row) *float64
}{
	{"em", func(r Row) *float64 { return &r.EM }},
	{"f1", func(r Row) *float64 { return &r.F1 }},
	{"substring", func(r Row) *float64 { return &r.Substring }},
	{"recall", func(r Row) *float64 { return r.Recall }},
	{"format_rate", formatRate},
}

// Scores returns the metrics that the row has, by their names in a Difference.
func (r Row) Scores() map[string]float64 {
	scores := map[string]float64{}
	for _, metric := range metrics {
		if score := metric.of(r); score != nil {
			scores[metric.name] = *score
		}
	}
	return scores
}

// formatRate is nil for a row whose episodes are absent.
func formatRate(r Row) *float64 {
	var each []float64
	for _, record := range r.Episodes {
		if a, err := record.Attempt(nil); err == nil {
			each = append(each, wellFormed(a))
		}
	}
	if each == nil {
		return nil
	}
	return new(mean(each))
}

// Compare pairs questions by their ids and texts, so the files that held them may have had other names.
func Compare(baseline, other System) (differences []Difference, err error) {
	pairs, files := pairRows(baseline.Rows, other.Rows)
	shared := len(files)
	if shared == 0 {
		return nil, errors.New(baseline.Name + " and " + other.Name + " have no question in common")
	}
	resampling := progress.Start("Computing intervals", shared*len(metrics), "scores")
	defer resampling.End()
	for _, file := range slices.Compact(files) {
		warnings := warningsOf(pairs[file])
		if shared < max(len(baseline.Rows), len(other.Rows)) {
			warning := fmt.Sprintf("only %d of their %d and %d questions are shared", shared, len(baseline.Rows), len(other.Rows))
			warnings = append(warnings, warning)
		}
		for _, metric := range metrics {
			var from, to, gaps []float64
			for _, pair := range pairs[file] {
				if a, b := metric.of(pair[0]), metric.of(pair[1]); a != nil && b != nil {
					from = append(from, *a)
					to = append(to, *b)
					gaps = append(gaps, *b-*a)
				}
			}
			if gaps == nil {
				resampling.Add(len(pairs[file]))
				continue
			}
			differences = append(differences, Difference{
				Data:       file,
				Baseline:   baseline.Name,
				Other:      other.Name,
				Metric:     metric.name,
				N:          len(gaps),
				From:       mean(from),
				To:         mean(to),
				Difference: mean(gaps),
				Interval:   interval(gaps),
				Warnings:   warnings,
			})
			resampling.Add(len(pairs[file]))
		}
	}
	return differences, nil
}

// pairRows returns the pairs by the baseline's file, and the file of each pair, in order.
func pairRows(baseline, other []Row) (pairs map[string][][2]Row, files []string) {
	type key struct{ id, question string }
	unpaired := map[key][]Row{}
	for _, row := range inFileOrder(other) {
		k := key{row.ID, row.Question}
		unpaired[k] = append(unpaired[k], row)
	}
	pairs = map[string][][2]Row{}
	for _, row := range inFileOrder(baseline) {
		if k := (key{row.ID, row.Question}); len(unpaired[k]) > 0 {
			pairs[row.File] = append(pairs[row.File], [2]Row{row, unpaired[k][0]})
			unpaired[k] = unpaired[k][1:]
			files = append(files, row.File)
		}
	}
	return pairs, files
}

func inFileOrder(rows []Row) []Row {
	return slices.SortedStableFunc(slices.Values(rows), func(a, b Row) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Number-b.Number)
	})
}

func warningsOf(pairs [][2]Row) []string {
	warnings := Mismatches(pairs[0][0].Setup, pairs[0][1].Setup)
	if slices.ContainsFunc(pairs, func(pair [2]Row) bool { return !slices.Equal(pair[0].Gold, pair[1].Gold) }) {
		warnings = append(warnings, "the gold answers differ")
	}
	return warnings
}

// Mismatches says how the corpus or the metric keeps the scores of two setups from being comparable.
func Mismatches(a, b Setup) (warnings []string) {
	switch isSame := probe.AreSame(a.CorpusHash, b.CorpusHash); {
	case !isSame && a.Corpus == b.Corpus:
		warnings = append(warnings, fmt.Sprintf("the corpus differs, though both are named %s", a.Corpus))
	case !isSame:
		warnings = append(warnings, fmt.Sprintf("the corpus differs: %s against %s", a.Corpus, b.Corpus))
	case probe.GoesByName(a.CorpusHash, b.CorpusHash):
		warnings = append(warnings, fmt.Sprintf("it cannot be told whether %s found the same both times", a.Corpus))
	}
	if a.Metric != b.Metric {
		warnings = append(warnings, fmt.Sprintf("the metric differs: %s against %s", a.Metric, b.Metric))
	}
	return warnings
}
