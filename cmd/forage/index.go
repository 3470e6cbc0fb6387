package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/forage/forage/internal/display"
	"github.com/forage/forage/internal/documents"
	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/internal/shards"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/run/local"
)

func indexCommand() *cli.Command {
	return &cli.Command{
		Name: "index", ArgsUsage: "CORPUS",
		Usage: "Build a BM25 index of corpus files, of question files' paragraphs, or of documents, and add an encoder's vectors.",
		UsageText: "forage index wiki-18.jsonl.gz --out wiki.idx\nforage index notes/ --analyzer cjk --out notes.idx\n" +
			"forage index notes/ --encoder intfloat/e5-small-v2 --out notes.idx",
		Flags: withSettings(
			textFlag("out", "Write the index into the new folder `DIR`, or add vectors to the index that is there."),
			&cli.StringFlag{
				Name: "analyzer", Value: "english",
				Usage: "Cut text into words by this `ANALYZER`: english, english-folded (which ignores accents), " +
					"cjk (for Chinese, Japanese and Korean) or plain.",
			},
			textFlag("encoder", "Add the vectors of this encoder: a Hugging Face `NAME`, or a folder."),
			listFlag("vectors", "Take the encoder's vectors from FAISS's flat index in `FILE`, or in all the parts that follow."),
			skipFlag(),
		),
		Action: onCPUUnless(func(r recipe.Retriever) bool { return r.Encoder != "" }, indexCorpus),
	}
}

func indexCorpus(c *cli.Context, m *local.Machine) error {
	if err := bm25.CheckAnalyzer(c.String("analyzer")); err != nil {
		return usagef(c, "%v", err)
	}
	user, err := overrides(c)
	if err != nil {
		return err
	}
	settings, err := m.Settings(recipe.Within(user, "retriever", "engine", "deterministic")...)
	if err != nil {
		return err
	}
	if settings.Retriever.Encoder != "" {
		if err := expect(c, 0, math.MaxInt, "out"); err != nil {
			return err
		}
		return indexWithVectors(c, m, settings)
	}
	if c.IsSet("vectors") || c.IsSet("encoder") {
		return usagef(c, "--encoder must name a model, which is also what encodes the queries for --vectors")
	}
	if err := expect(c, 1, math.MaxInt, "out"); err != nil {
		return err
	}
	count, err := buildBM25(c, settings.Retriever.Analyzer)
	if err != nil {
		return err
	}
	return report(c, map[string]int{"documents": count}, "Indexed %d documents in %s", count, c.String("out"))
}

func buildBM25(c *cli.Context, analyzer string) (count int, err error) {
	seen, err := readCorpus(c, func(documents iter.Seq2[search.Document, error], seen *indexing) (err error) {
		count, err = bm25.Build(c.Context, c.String("out"), documents, bm25.BuildOptions{Analyzer: analyzer, Merging: seen.merging})
		return err
	})
	if err != nil {
		return 0, err
	}
	if advice := seen.scripts.Advice(analyzer, "--analyzer cjk"); advice != "" {
		note("%s", advice)
	}
	seen.noteSkipped()
	return count, nil
}

// readCorpus hands use the documents that the arguments name, under a progress bar.
func readCorpus(c *cli.Context, use func(iter.Seq2[search.Document, error], *indexing) error) (*indexing, error) {
	paths, err := corpusFiles(c.Context, c.Args().Slice())
	if err != nil {
		return nil, err
	}
	seen := &indexing{bar: progress.Start("Reading", bytesUnder(paths), progress.Bytes), skipped: map[string]int{}}
	err = use(seen.read(c.Context, paths, c.Bool("skip-bad-rows")), seen)
	seen.bar.End()
	if seen.badRows.Count > 0 {
		note("%s", display.Printable(seen.badRows.String()))
	}
	seen.noteBadFiles()
	if err != nil {
		return nil, records.OfferSkipping(err)
	}
	return seen, nil
}

// corpusFiles leaves a folder of text to the corpus's reader.
func corpusFiles(ctx context.Context, names []string) (paths []string, err error) {
	for _, name := range names {
		// A data set often comes with its paper, and documents with a file of questions.
		marked := shards.CountIn(name, isMarkedUp)
		if shards.IsFolderOfProse(name) || marked > shards.CountIn(name, shards.IsShard) {
			paths = append(paths, name)
			continue
		}
		sets, err := shards.Find(ctx, stderr, name)
		if err != nil {
			return nil, err
		}
		paths = append(paths, shards.Paths(sets...)...)
		if marked > 0 {
			noteOn(name, "the folder is read as the shards of a data set, without the "+english.Plural(marked, "document", "")+
				" beside them; to index documents, keep them in a folder that has no shards")
		}
	}
	return paths, nil
}

func isMarkedUp(path string) bool {
	kind, _ := documents.KindOf(path)
	return kind == documents.HTML || kind == documents.ReStructuredText || kind == documents.PDF
}

// An indexing follows a build, to show its progress and to remark on its input.
type indexing struct {
	bar       *progress.Stage
	isMerging bool
	skipped   map[string]int // files, by their extension
	badRows   records.Skipped
	badFiles  []error
	scripts   passage.CJKCounter
}

func (x *indexing) read(ctx context.Context, paths []string, skipsBadRows bool) iter.Seq2[search.Document, error] {
	options := search.CorpusOptions{
		Progress: x.bar.Add,
		Skipped:  func(path string) { x.skipped[strings.ToLower(filepath.Ext(path))]++ },
		Note:     noteOn,
		BadFile:  func(err error) { x.badFiles = append(x.badFiles, err) },
	}
	if skipsBadRows {
		options.BadRow = x.badRows.Add
	}
	options.Paragraphs = newParagraphs(ctx, options.BadRow)
	documents := search.ReadCorpus(options, paths...)
	return func(yield func(search.Document, error) bool) {
		documents(func(d search.Document, err error) bool {
			x.scripts.Add(d.Text)
			return yield(d, err)
		})
	}
}

func (x *indexing) merging(done, total int64) {
	if !x.isMerging {
		x.isMerging = true
		x.bar.End()
		x.bar = progress.Start("Merging", int(total), progress.Bytes)
	}
	x.bar.Set(int(done))
}

func (x *indexing) noteSkipped() {
	var total int
	var kinds []string
	for _, extension := range slices.Sorted(maps.Keys(x.skipped)) {
		total += x.skipped[extension]
		kinds = append(kinds, fmt.Sprint(x.skipped[extension], " ", cmp.Or(extension, "with no extension")))
	}
	if total > 0 {
		note("Skipped %s of unsupported types: %s. Only a folder's text, Markdown, HTML, reStructuredText and PDF files are read.",
			english.Plural(total, "file", ""), display.Printable(strings.Join(kinds, ", ")))
	}
}

func (x *indexing) noteBadFiles() {
	if len(x.badFiles) > 0 {
		note("Skipped %s that could not be read:", english.Plural(len(x.badFiles), "file", ""))
	}
	for _, err := range x.badFiles {
		note("  %s", display.Printable(err.Error()))
	}
}

func isNoDocument(path string) bool {
	kind, _ := documents.KindOf(path)
	return kind == documents.None
}

// bytesUnder is 0 if the size is not known, as for a pipe.
func bytesUnder(paths []string) (total int) {
	for _, root := range paths {
		files, err := shards.FilesIn(root)
		files = slices.DeleteFunc(files, isNoDocument)
		if err != nil { // as for what is no folder; reading reports anything else
			files = []string{root}
		}
		for _, path := range files {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				total += int(info.Size())
			}
		}
	}
	return total
}

// newParagraphs returns a reader of question files that gives no paragraph twice.
func newParagraphs(ctx context.Context, badRow func(string, int, error)) func(path string) ([]search.Document, error) {
	seen := map[string]bool{}
	return func(path string) ([]search.Document, error) {
		var options dataset.Options
		if badRow != nil {
			options.BadRow = func(line int, err error) { badRow(path, line, err) }
		}
		file, err := dataset.ReadWith(ctx, options, path)
		if err != nil {
			return nil, err
		}
		if len(file.Paragraphs) == 0 {
			return nil, fmt.Errorf("%s:%d: this is a question file, not a corpus, and its rows hold no paragraphs",
				path, file.Questions[0].Line)
		}
		note("%s is a question file: indexing its %d paragraphs.", path, len(file.Paragraphs))
		return slices.DeleteFunc(file.Paragraphs, func(d search.Document) bool {
			wasSeen := seen[d.ID]
			seen[d.ID] = true
			return wasSeen
		}), nil
	}
}
