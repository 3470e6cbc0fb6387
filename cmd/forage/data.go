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

	"github.com/forage/forage/train/dataset/audit"
	"github.com/forage/forage/train/recipe"
)

func dataCommand() *cli.Command {
	return &cli.Command{
		Name: "data", Usage: "check question files, and how well an index serves them", ArgsUsage: "FILE",
		UsageText: "forage data train.parquet hotpot_dev.json --index wiki.idx",
		Flags:     withSearchSettings(&cli.StringFlag{Name: "index", Usage: "an index `DIR` or a retriever's URL, in which to look for the gold documents and the answers"}),
		Action:    withSearch(checkData),
	}
}

func checkData(c *cli.Context, s *session, settings recipe.Settings) (err error) {
	if err := expect(c, 1, math.MaxInt); err != nil {
		return err
	}
	var searched corpus
	if strings.HasPrefix(settings.Index, "web:") {
		return usagef(c, "the web holds no gold documents: give an index or a retriever")
	} else if settings.Index != "" {
		if searched, err = s.openCorpus(settings, settings.Index, nil); err != nil {
			return err
		}
	}
	reports, err := s.auditFiles(c.Args().Slice())
	if err != nil {
		return err
	}
	var spoilt []string
	for _, r := range reports {
		if searched.Searcher != nil && r.Questions > 0 {
			if err := r.Cover(s.ctx, searched.Searcher, settings.Episode.Top, progress("Searching", r.Questions)); err != nil {
				return err
			}
		}
		if err := report(c, r, "%s", describeAudit(r, searched, settings.Episode.Top)); err != nil {
			return err
		}
		if i := slices.IndexFunc(r.Problems, func(p audit.Problem) bool { return p.Kind == audit.BadRow }); i >= 0 {
			spoilt = append(spoilt, fmt.Sprintf("%s:%d: %s (%s in all)", r.File, r.Problems[i].Line, r.Problems[i].Cause, english.Plural(r.BadRows, "bad row", "")))
		}
	}
	if spoilt != nil {
		return errors.New(strings.Join(spoilt, "; "))
	}
	return nil
}

func (s *session) auditFiles(names []string) (reports []*audit.Report, err error) {
	paths, _, err := fetch(s.ctx, names...)
	for i := 0; i < len(paths) && err == nil; i++ {
		var r *audit.Report
		r, err = audit.Read(paths[i], names[i], reports...)
		reports = append(reports, r)
	}
	return reports, err
}

func describeAudit(r *audit.Report, searched corpus, top int) string {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, "\n  "+format, args...) }
	fmt.Fprintf(&text, "%s: %s, %s, %s", r.File, r.Format, english.Plural(r.Questions, "question", ""), english.Plural(r.Paragraphs, "paragraph", ""))
	line("gold documents: whole for %d, partial for %d, none for %d", r.WithGold-r.PartialGold, r.PartialGold, r.Questions-r.WithGold)
	for _, source := range slices.Sorted(maps.Keys(r.Sources)) {
		line("from %s: %d", source, r.Sources[source])
	}
	line("bad rows: %d  duplicates: %d  unanswerable: %d", r.BadRows, r.Duplicates, r.Unanswerable)
	for _, other := range slices.Sorted(maps.Keys(r.Overlap)) {
		line("also in %s: %d", other, r.Overlap[other])
	}
	if held := r.Coverage; held != nil {
		line("%s holds the answer for %d, and the question's own top %d show it for %d", searched, held.Answer, top, held.FirstTry)
		if r.WithGold > 0 {
			line("it holds every gold document for %d of %d, and their titles for %d", held.Gold, r.WithGold, held.GoldTitles)
		}
	}
	const mostOfAKind = 10
	shown := map[string]int{}
	for _, p := range r.Problems {
		if shown[p.Kind]++; shown[p.Kind] <= mostOfAKind {
			line("%s:%d: %s", r.File, p.Line, p.Cause)
		}
	}
	if slices.Max(append(slices.Collect(maps.Values(shown)), 0)) > mostOfAKind {
		line("and more, which --json lists")
	}
	return text.String()
}
