package main

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/hub"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/shards"
	"github.com/forage/forage/search"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

func searchCommand() *cli.Command {
	return &cli.Command{
		Name: "search", Usage: "Query an index, or measure how well it ranks.",
		UsageText: "forage search --index wiki.idx capital of France\n" +
			"forage search --index scifact.idx --queries queries.jsonl --qrels qrels/test.tsv --set retriever.k1=1.2",
		Flags: withSettings(
			textFlag("index", indexUsage),
			countFlag("top", "Show the best `K` hits.", "10"),
			textFlag("queries", "Search for each of the BEIR queries, or the questions, in `FILE`."),
			textFlag("qrels", "Report nDCG, recall and latency, by the relevance judgements in `FILE`."),
			switchFlag("ignore-identical-ids", "Leave out a hit that has its query's id when measuring, as BEIR does."),
		),
		Action: onCPUUnless(ranksByModels, searchIndex),
	}
}

func searchIndex(c *cli.Context, m *local.Machine) error {
	settings, err := inferenceSettings(c, m)
	switch {
	case err != nil:
		return err
	case settings.Index == "":
		return usagef(c, "--index is required")
	case c.Args().Present() == c.IsSet("queries"):
		return usagef(c, "give either a query or --queries")
	case c.IsSet("qrels") && !c.IsSet("queries"):
		return usagef(c, "--qrels needs --queries")
	case c.IsSet("ignore-identical-ids") && !c.IsSet("qrels"):
		return usagef(c, "--ignore-identical-ids needs --qrels")
	}
	qrels, _, err := hub.Files(c.Context, stderr, c.String("qrels"))
	if err != nil {
		return err
	}
	queries := []search.Query{{ID: "0", Text: strings.Join(c.Args().Slice(), " ")}}
	if c.IsSet("queries") {
		if queries, err = readQueries(c.Context, m, settings, c.String("queries")); err != nil {
			return err
		}
	}
	corpus, err := m.Corpus(c.Context, settings, settings.Index)
	if err != nil {
		return err
	}
	top := cmp.Or(c.Int("top"), 10)
	if c.IsSet("qrels") {
		return measureSearch(c, corpus, queries, qrels[0], top)
	}
	decimals := 2
	if ranksByModels(settings.Retriever) {
		decimals = 4 // since fused ranks and cosines lie close together
	}
	return showHits(c, corpus, queries, top, decimals)
}

// readQueries takes a file of queries, or else questions in any form that training takes.
func readQueries(ctx context.Context, m *local.Machine, s recipe.Settings, name string) ([]search.Query, error) {
	if s.Columns.Question != "" {
		return questionsAsQueries(ctx, m, s, name)
	}
	sets, err := shards.Find(ctx, stderr, name)
	if err != nil {
		return nil, err
	}
	paths := shards.Paths(sets...)
	if len(paths) > 1 {
		return questionsAsQueries(ctx, m, s, name)
	}
	queries, notQueries := search.ReadQueriesWith(paths[0], func(text string) { noteOn(name, text) })
	if notQueries == nil {
		return queries, nil
	}
	if queries, err = questionsAsQueries(ctx, m, s, name); err != nil {
		return nil, notQueries
	}
	return queries, nil
}

func questionsAsQueries(ctx context.Context, m *local.Machine, s recipe.Settings, name string) (queries []search.Query, err error) {
	files, err := m.QuestionsBy(ctx, s, name)
	if err != nil {
		return nil, err
	}
	for _, q := range files[0].Questions {
		queries = append(queries, search.Query{ID: q.ID, Text: q.Text})
	}
	return queries, nil
}

func showHits(c *cli.Context, corpus local.Corpus, queries []search.Query, top, decimals int) error {
	searching := progress.Start("Searching", len(queries), "queries")
	defer searching.End()
	for _, query := range queries {
		hits, err := corpus.Searcher.Search(c.Context, query.Text, top)
		if err != nil {
			return err
		}
		var text strings.Builder
		for _, hit := range hits {
			fmt.Fprintf(&text, "\n%7.*f  %s  %s\n         %s", decimals, hit.Score, hit.ID, hit.Title, hit.Text)
		}
		value := map[string]any{"id": query.ID, "hits": append([]search.Hit{}, hits...)}
		if err := report(c, value, "%s (%d hits)%s", query.Text, len(hits), &text); err != nil {
			return err
		}
		searching.Done()
	}
	return nil
}

// measureSearch averages over the queries that have a relevant document, one query at a time.
func measureSearch(c *cli.Context, corpus local.Corpus, queries []search.Query, qrels string, top int) error {
	judgements, err := search.ReadJudgements(qrels)
	if err != nil {
		return err
	}
	judged := slices.DeleteFunc(slices.Clone(queries), func(q search.Query) bool { return judgements[q.ID] == nil })
	if len(judged) == 0 {
		return fmt.Errorf("%s judges none of the queries in %s, whose first id is %q", qrels, c.String("queries"), queries[0].ID)
	}
	var ndcg, recall, mean float64
	var milliseconds []float64
	n := float64(len(judged))
	seen := map[string]bool{}
	selfHits, ignoresThem := 0, c.Bool("ignore-identical-ids")
	searching := progress.Start("Searching", len(judged), "queries")
	defer searching.End()
	for _, query := range judged {
		if seen[query.ID] {
			return fmt.Errorf("%s has two queries with the id %q", c.String("queries"), query.ID)
		}
		seen[query.ID] = true
		start := time.Now()
		hits, findsItself, err := searchToMeasure(c.Context, corpus.Searcher, query, top, ignoresThem)
		if err != nil {
			return err
		}
		if findsItself {
			selfHits++
		}
		took := time.Since(start).Seconds() * 1000
		gain, found := judgements[query.ID].Measure(hits, top)
		ndcg += gain / n
		recall += found / n
		mean += took / n
		milliseconds = append(milliseconds, took)
		searching.Done()
	}
	if selfHits > 0 && !ignoresThem {
		note("%d of the %d queries find a document with their own id, which takes a place from the relevant ones. "+
			"BEIR leaves such hits out, and so does --ignore-identical-ids.", selfHits, len(judged))
	}
	slices.Sort(milliseconds)
	within := func(share float64) float64 { return milliseconds[int(math.Ceil(share*n))-1] }
	unjudged, absent := len(queries)-len(judged), len(judgements)-len(judged)
	value := map[string]any{
		"corpus": corpus.Name, "documents": corpus.Documents, "top": top, "ndcg": ndcg, "recall": recall,
		"queries": len(judged), "queries_without_judgements": unjudged, "judged_but_absent": absent, "self_hits": selfHits,
		"latency_ms": map[string]float64{"mean": mean, "p50": within(0.5), "p95": within(0.95)},
	}
	text := fmt.Sprintf("%d queries on %s; %d more have no relevant document, and %d that are judged are absent\n",
		len(judged), corpus, unjudged, absent)
	text += fmt.Sprintf("  nDCG@%d %.4f  recall@%d %.4f\n", top, ndcg, top, recall)
	text += fmt.Sprintf("  latency  mean %.2f ms  median %.2f ms  95%% within %.2f ms", mean, within(0.5), within(0.95))
	return report(c, value, "%s", text)
}

// searchToMeasure also reports whether a hit has the query's own id. If such a hit is to be ignored, the next takes its place.
func searchToMeasure(
	ctx context.Context, searcher search.Searcher, query search.Query, top int, ignoresItself bool,
) (hits []search.Hit, findsItself bool, err error) {
	isItself := func(hit search.Hit) bool { return hit.ID == query.ID }
	if !ignoresItself {
		hits, err = searcher.Search(ctx, query.Text, top)
		return hits, slices.ContainsFunc(hits, isItself), err
	}
	const mostServed = 1000 // by forage serve
	hits, err = searcher.Search(ctx, query.Text, max(top, min(top+1, mostServed)))
	findsItself = slices.ContainsFunc(hits[:min(len(hits), top)], isItself)
	hits = slices.DeleteFunc(hits, isItself)
	return hits[:min(len(hits), top)], findsItself, err
}
