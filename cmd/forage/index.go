package main

import (
	"math"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
)

func indexCommand() *cli.Command {
	return &cli.Command{
		Name: "index", Usage: "build a BM25 index of JSONL corpora", ArgsUsage: "CORPUS",
		UsageText: "forage index corpus.jsonl more.jsonl --out wiki.idx",
		Flags:     []cli.Flag{outFlag("the new index's folder, `DIR`"), jsonFlag()},
		Action: func(c *cli.Context) error {
			if err := expect(c, 1, math.MaxInt, "out"); err != nil {
				return err
			}
			bar := newBar("Indexing", -1)
			documents, err := bm25.Build(c.Context, c.String("out"), func(yield func(search.Document, error) bool) {
				for document, err := range search.ReadCorpus(c.Args().Slice()...) {
					if _ = bar.Add(1); !yield(document, err) {
						return
					}
				}
			})
			if _ = bar.Close(); err != nil {
				return err
			}
			return report(c, map[string]int{"documents": documents}, "Indexed %d documents in %s", documents, c.String("out"))
		},
	}
}
