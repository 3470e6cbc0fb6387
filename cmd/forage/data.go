package main

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/train/dataset/audit"
	"github.com/forage/forage/train/run/local"
)

func dataCommand() *cli.Command {
	return &cli.Command{
		Name: "data", Usage: "Check files of questions, and how well an index serves them.", ArgsUsage: "FILE",
		UsageText: "forage data train.parquet hotpot_dev.json --index wiki.idx",
		Flags: withSettings(
			textFlag("index", "Look for the gold documents and the answers in the index in `DIR`, or at a retriever's URL."),
			switchFlag("skip-bad-rows", "Report the rows that cannot be used, and succeed all the same."),
		),
		Action: onCPUUnless(ranksByModels, checkData),
	}
}

func checkData(c *cli.Context, m *local.Machine) error {
	if err := expect(c, 1, math.MaxInt); err != nil {
		return err
	}
	settings, err := inferenceSettings(c, m)
	if err != nil {
		return err
	}
	if strings.HasPrefix(settings.Index, "web:") {
		return usagef(c, "the web holds no gold documents: give an index or a retriever")
	}
	var corpus local.Corpus
	if settings.Index != "" {
		if corpus, err = m.Corpus(c.Context, settings, settings.Index); err != nil {
			return err
		}
	}
	reports, err := m.Audit(c.Context, settings, c.Args().Slice()...)
	if err != nil {
		return err
	}
	for _, r := range reports {
		if corpus.Searcher != nil && r.Questions > 0 {
			searching := progress.Start("Searching", r.Questions, "questions")
			err := r.Cover(c.Context, corpus.Searcher, settings.Episode.Top, searching.Done)
			searching.End()
			if err != nil {
				return err
			}
		}
		if err := report(c, r, "%s", describeAudit(r, corpus, settings.Episode.Top)); err != nil {
			return err
		}
		if advice := r.Advice(settings.Reward.Match); advice != "" {
			note("%s", display.Printable(advice))
		}
	}
	if settings.SkipBadRows {
		reports = slices.DeleteFunc(reports, func(r *audit.Report) bool { return r.Questions > 0 })
	}
	return firstBadRows(reports)
}

// firstBadRows names that of each file that has any.
func firstBadRows(reports []*audit.Report) error {
	var firsts []string
	for _, r := range reports {
		if i := slices.IndexFunc(r.Problems, func(p audit.Problem) bool { return p.Kind == audit.BadRow }); i >= 0 {
			p := r.Problems[i]
			firsts = append(firsts, fmt.Sprintf("%s:%d: %s (%s in all)", r.File, p.Line, p.Cause, english.Plural(r.BadRows, "bad row", "")))
		}
	}
	if firsts == nil {
		return nil
	}
	return errors.New(strings.Join(firsts, "; "))
}

func describeAudit(r *audit.Report, corpus local.Corpus, top int) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, "\n  "+format, args...) }
	fmt.Fprintf(&text, "%s: %s, %s, %s", r.File, r.Format,
		english.Plural(r.Questions, "question", ""), english.Plural(r.Paragraphs, "paragraph", ""))
	line("gold documents: whole for %d, partial for %d, none for %d", r.WithGold-r.PartialGold, r.PartialGold, r.Questions-r.WithGold)
	for _, source := range slices.Sorted(maps.Keys(r.Sources)) {
		line("from %s: %d", source, r.Sources[source])
	}
	line("bad rows: %d  duplicates: %d  unanswerable: %d", r.BadRows, r.Duplicates, r.Unanswerable)
	for _, other := range slices.Sorted(maps.Keys(r.Overlap)) {
		line("also in %s: %d", other, r.Overlap[other])
	}
	if held := r.Coverage; held != nil {
		line("%s holds the answer for %d, and the question's own top %d show it for %d", corpus, held.Answer, top, held.FirstTry)
		if held.Unfolded > 0 {
			line("for %d, it spells a word with other accents or apostrophes, which an index built with --analyzer english-folded finds",
				held.Unfolded)
		}
		if r.WithGold > 0 {
			line("it holds every gold document for %d of %d, and their titles for %d", held.Gold, r.WithGold, held.GoldTitles)
		}
	}
	const mostOfAKind = 10
	shown := map[string]int{}
	for _, p := range r.Problems {
		shown[p.Kind]++
		if shown[p.Kind] <= mostOfAKind {
			line("%s:%d: %s", r.File, p.Line, p.Cause)
		}
	}
	if slices.Max(append(slices.Collect(maps.Values(shown)), 0)) > mostOfAKind {
		line("and more, which --json lists")
	}
	return text.String()
}
