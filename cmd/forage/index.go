package main

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"math"
	"os"
	"path/filepath"
	"slices"
	"unicode"

	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/dataset"
)

func indexCommand() *cli.Command {
	return &cli.Command{
		Name: "index", Usage: "build a BM25 index of corpus files, question files' paragraphs, or folders of text", ArgsUsage: "CORPUS",
		UsageText: "forage index wiki-18.jsonl.gz --out wiki.idx\nforage index notes/ --analyzer cjk --out notes.idx",
		Flags: []cli.Flag{
			outFlag("the new index's folder, `DIR`"),
			&cli.StringFlag{Name: "analyzer", Value: "english", Usage: "`english`; cjk for Chinese, Japanese and Korean; or plain"},
			jsonFlag(),
		},
		Action: indexCorpus,
	}
}

func indexCorpus(c *cli.Context) error {
	if err := expect(c, 1, math.MaxInt, "out"); err != nil {
		return err
	}
	if err := bm25.CheckAnalyzer(c.String("analyzer")); err != nil {
		return usagef(c, "%v", err)
	}
	paths, _, err := fetch(c.Context, c.Args().Slice()...)
	if err != nil {
		return err
	}
	var skipped []string
	bar, isMerging := newBar("Reading", bytesUnder(paths), progressbar.OptionShowBytes(true)), false
	documents := search.ReadCorpus(search.CorpusOptions{
		Progress: func(bytes int) { _ = bar.Add(bytes) }, Skipped: func(path string) { skipped = append(skipped, path) }, Paragraphs: newParagraphs(),
	}, paths...)
	count, err := buildIndex(c.Context, c.String("out"), documents, bm25.BuildOptions{Analyzer: c.String("analyzer"), Merging: func(done, total int64) {
		if !isMerging {
			_ = bar.Close()
			bar, isMerging = newBar("Merging", int(total), progressbar.OptionShowBytes(true)), true
		}
		_ = bar.Set64(done)
	}}, "--analyzer cjk")
	if _ = bar.Close(); err != nil {
		return err
	}
	if len(skipped) > 0 {
		note("Left out %s that a folder holds beside its .txt and .md, such as %q.", english.Plural(len(skipped), "file", ""), skipped[0])
	}
	return report(c, map[string]int{"documents": count}, "Indexed %d documents in %s", count, c.String("out"))
}

// bytesUnder is −1 if the size is not known, as for a pipe.
func bytesUnder(paths []string) (total int) {
	for _, root := range paths {
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error { // reading reports what is wrong
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				total += int(info.Size())
			}
			return nil
		})
	}
	if total == 0 {
		return -1
	}
	return total
}

// newParagraphs returns a reader of question files that gives no paragraph twice.
func newParagraphs() func(path string) ([]search.Document, error) {
	seen := map[string]bool{}
	return func(path string) ([]search.Document, error) {
		file, err := dataset.Read(path)
		if err != nil {
			return nil, err
		}
		if len(file.Paragraphs) == 0 {
			return nil, fmt.Errorf("%s:%d: this is a question file, not a corpus, and its rows hold no paragraphs", path, file.Questions[0].Line)
		}
		note("%s is a question file: indexing its %d paragraphs.", path, len(file.Paragraphs))
		return slices.DeleteFunc(file.Paragraphs, func(d search.Document) (wasSeen bool) {
			wasSeen, seen[d.ID] = seen[d.ID], true
			return wasSeen
		}), nil
	}
}

// buildIndex warns, with a remedy, if the first documents are in a script that the analyzer cannot cut into words.
func buildIndex(ctx context.Context, dir string, documents iter.Seq2[search.Document, error], o bm25.BuildOptions, remedy string) (int, error) {
	var letters, cjk int
	count, err := bm25.Build(ctx, dir, func(yield func(search.Document, error) bool) {
		documents(func(d search.Document, err error) bool {
			for _, r := range d.Text {
				if letters++; letters > 1<<20 {
					break
				} else if r > unicode.MaxLatin1 && unicode.In(r, unicode.Han, unicode.Hangul, unicode.Hiragana, unicode.Katakana) {
					cjk++
				}
			}
			return yield(d, err)
		})
	}, o)
	if err == nil && o.Analyzer != "cjk" && 5*cjk > min(letters, 1<<20) {
		note("Much of this text is Chinese, Japanese or Korean, which is found better with %s.", remedy)
	}
	return count, err
}
