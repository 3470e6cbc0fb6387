package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/run/local"
)

type scored struct {
	File string    `json:"file"`
	Mode eval.Mode `json:"mode"`
	eval.Result
	Corpus    string `json:"corpus,omitempty"`
	Documents int    `json:"documents,omitempty"`
}

func reportScores(c *cli.Context, e local.Evaluated) error {
	value := scored{File: e.File, Mode: e.Mode, Result: e.Result}
	if e.Mode != eval.Closed {
		value.Corpus = e.Corpus.Name
		value.Documents = e.Corpus.Documents
	}
	return report(c, value, "%s, %s, %s\n%s", e.File, e.Mode, e.Corpus, describeResult(e.Result))
}

func reportRescored(c *cli.Context, dir string, steps []local.RescoredStep) error {
	var all eval.Rescoring
	byStep := make([]map[string]float64, len(steps))
	for i, step := range steps {
		all.Merge(step.Scores)
		byStep[i] = step.Scores.Means()
		byStep[i]["step"] = float64(step.Step)
	}
	value := map[string]any{"run": dir, "by_step": byStep}
	var text strings.Builder
	means := all.Means()
	for _, name := range slices.Sorted(maps.Keys(means)) {
		value[name] = means[name]
		if name != "n" {
			fmt.Fprintf(&text, "  %s %.3f", name, means[name])
		}
	}
	return report(c, value, "%s: %d episodes of %d steps\n%s\n%s", dir, all.Whole, len(steps), &text, display.Curves(byStep))
}

func describeResult(r eval.Result) string {
	recall := func(share *float64) string {
		if share == nil {
			return ""
		}
		return fmt.Sprintf("  recall %.3f", *share)
	}
	text := fmt.Sprintf("  n %d  em %.3f %.3f  f1 %.3f %.3f  substring %.3f%s  searches %.1f  well formed %.0f%%",
		r.N, r.EM, r.EMInterval, r.F1, r.F1Interval, r.Substring, recall(r.Recall), r.Searches, 100*r.FormatRate)
	if g := r.Grades; g != nil {
		text += fmt.Sprintf("\n  judged right %.3f %.3f  n %d  no verdict %d", g.Accuracy, g.Interval, g.N, g.NoVerdict)
	}
	if r.Samples > 1 {
		text += "\n"
		for _, k := range slices.Sorted(maps.Keys(r.PassAt)) {
			text += fmt.Sprintf("  pass@%d %.3f", k, r.PassAt[k])
		}
	}
	for _, hops := range slices.Sorted(maps.Keys(r.ByHops)) {
		share := r.ByHops[hops]
		text += fmt.Sprintf("\n  %d-hop  n %d  em %.3f  f1 %.3f%s", hops, share.N, share.EM, share.F1, recall(share.Recall))
	}
	for _, source := range slices.Sorted(maps.Keys(r.BySource)) {
		share := r.BySource[source]
		text += fmt.Sprintf("\n  %s  n %d  em %.3f  f1 %.3f%s", source, share.N, share.EM, share.F1, recall(share.Recall))
	}
	return text
}
