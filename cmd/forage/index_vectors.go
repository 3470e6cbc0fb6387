package main

import (
	"fmt"
	"iter"
	"os"
	"path/filepath"

	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/hub"
	"github.com/forage/forage/internal/vectors"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

// indexWithVectors builds the index first, unless it is there. So the same command goes on after a kill.
func indexWithVectors(c *cli.Context, m *local.Machine, settings recipe.Settings) error {
	dir := c.String("out")
	_, err := os.Stat(filepath.Join(dir, "index.json"))
	exists := err == nil
	if !exists && !c.Args().Present() {
		return usagef(c, "CORPUS is required, since there is no index in %s to add vectors to", dir)
	}
	parts, _, err := hub.Files(c.Context, stderr, c.StringSlice("vectors")...)
	if err != nil {
		return err
	}
	added, err := m.AddVectors(c.Context, settings, dir, parts, func() (err error) {
		if exists {
			return checkSameIndex(c, dir, settings.Retriever)
		}
		_, err = buildBM25(c, settings.Retriever.Analyzer)
		return err
	})
	if err != nil {
		return err
	}
	text := fmt.Sprintf("Indexed %d documents in %s, with vectors of %d numbers. To search by them, set retriever.mode to dense or hybrid.",
		added.Documents, dir, added.Width)
	if added.Recall != nil {
		text += fmt.Sprintf("\nThey are scanned as 2-bit codes, which found %.1f%% of the exact top 3.", 100**added.Recall)
	}
	return report(c, added, "%s", text)
}

// checkSameIndex refuses an index that the command would not have built.
func checkSameIndex(c *cli.Context, dir string, r recipe.Retriever) error {
	index, err := bm25.Open(dir, bm25.Defaults())
	if err != nil {
		return err
	}
	defer index.Close()
	if isChosen := c.IsSet("analyzer") || r.Analyzer != "english"; isChosen && r.Analyzer != index.Analyzer() {
		return usagef(c, "%s was built with the analyzer %s: leave the analyzer unset, or choose a new folder", dir, index.Analyzer())
	}
	if !c.Args().Present() {
		return nil
	}
	_, err = readCorpus(c, func(documents iter.Seq2[search.Document, error], _ *indexing) error {
		return checkSameDocuments(index, documents, dir, vectors.Layout(r.Layout))
	})
	return err
}

func checkSameDocuments(index search.Library, documents iter.Seq2[search.Document, error], dir string, layout vectors.Layout) error {
	count := 0
	differs := func() error {
		return fmt.Errorf("%s is an index of another corpus, which differs from passage %d on: choose a new or empty folder", dir, count+1)
	}
	for document, err := range documents {
		if err != nil {
			return err
		}
		if count == index.Len() {
			return differs()
		}
		stored, err := index.Document(count)
		if err != nil {
			return err
		}
		quotesDiffer := document.BareTitle != stored.BareTitle // which an older index did not keep
		document.BareTitle = stored.BareTitle
		document.Source = stored.Source // nor this, which follows from the id
		if stored != document {
			return differs()
		}
		if quotesDiffer && layout == vectors.SearchR1 {
			return fmt.Errorf("%s does not quote the title of passage %d as the corpus does, and the layout search-r1 depends on that: "+
				"choose a new or empty folder", dir, count+1)
		}
		count++
	}
	if count < index.Len() {
		return differs()
	}
	return nil
}
