package main

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
)

func searchCommand() *cli.Command {
	return &cli.Command{
		Name: "search", Usage: "query an index",
		UsageText: "forage search --index wiki.idx capital of France\nforage search --index wiki.idx --queries questions.jsonl --json",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "index", Usage: "the index `DIR`"},
			countFlag("top", "show `K` hits", "10"),
			&cli.StringFlag{Name: "queries", Usage: "a `FILE` of BEIR queries, or of questions"},
			jsonFlag(),
		},
		Action: searchIndex,
	}
}

func searchIndex(c *cli.Context) error {
	err := expect(c, 0, math.MaxInt, "index")
	if err != nil {
		return err
	}
	if c.Args().Present() == c.IsSet("queries") {
		return usagef(c, "give either a query or --queries")
	}
	queries := []search.Query{{ID: "0", Text: strings.Join(c.Args().Slice(), " ")}}
	if c.IsSet("queries") {
		if queries, err = search.ReadQueries(c.String("queries")); err != nil {
			return err
		}
	}
	index, err := bm25.Open(c.String("index"))
	if err != nil {
		return err
	}
	defer index.Close()

	for _, query := range queries {
		hits, err := index.Search(c.Context, query.Text, cmp.Or(c.Int("top"), 10))
		if err != nil {
			return err
		}
		text := fmt.Sprintf("%s (%d hits)", query.Text, len(hits))
		for _, hit := range hits {
			text += fmt.Sprintf("\n%7.2f  %s  %s\n         %s", hit.Score, hit.ID, hit.Title, hit.Text)
		}
		if err := report(c, map[string]any{"id": query.ID, "hits": append([]search.Hit{}, hits...)}, "%s", text); err != nil {
			return err
		}
	}
	return nil
}
