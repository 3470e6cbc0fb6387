package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/internal/template"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/vectors"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/search/remote"
	"github.com/forage/forage/search/web"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/internal/probe"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run"
)

// A Corpus is an open searcher and what to call it. Results name it, since a small one flatters a score.
type Corpus struct {
	Searcher  search.Searcher
	Name      string
	Documents int // 0 if a server has them

	identity string // changes when its results would
	ranking  string // by which models, if any
}

// String gives its name and its size.
func (c Corpus) String() string {
	if c.Documents == 0 {
		return c.Name
	}
	if c.ranking != "" {
		return fmt.Sprintf("%s (%d passages, %s)", c.Name, c.Documents, c.ranking)
	}
	return fmt.Sprintf("%s (%d passages)", c.Name, c.Documents)
}

func (c Corpus) input() run.Input {
	return run.Input{Name: c.Name, SHA256: c.identity, Documents: c.Documents}
}

func (c Corpus) showsSnippets() bool {
	_, does := c.Searcher.(search.Snippets)
	return does
}

func isServer(name string) bool {
	return strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://") || strings.HasPrefix(name, "web:")
}

// Corpus opens an index's folder, a retriever's URL or web:SERVICE. For an empty name it indexes the paragraphs inside the files.
func (m *Machine) Corpus(ctx context.Context, settings recipe.Settings, name string, files ...*dataset.File) (Corpus, error) {
	r := settings.Retriever
	if isServer(name) && usesModels(r) {
		m.note("%s ranks in its own way, so retriever.mode and retriever.reranker do not apply to it.", name)
	}
	switch service, isWeb := strings.CutPrefix(name, "web:"); {
	case isServer(name) && settings.Episode.Offers(rollout.Open):
		return Corpus{}, usage.Errorf("episode.tools has open, which reads whole documents, and so needs an index on this machine")
	case isWeb:
		searcher, err := m.openWeb(service, r)
		return Corpus{Searcher: searcher, Name: name, identity: name}, err
	case isServer(name):
		return m.openRetriever(ctx, name, r, files)
	case name == "":
		return m.indexParagraphs(ctx, settings, files)
	}
	return m.openIndex(ctx, settings, name, name)
}

// openRetriever tries a few queries at once, which refuses a wrong address before a model is loaded, and shows what is behind it.
func (m *Machine) openRetriever(ctx context.Context, url string, r recipe.Retriever, files []*dataset.File) (Corpus, error) {
	open := func(retries int) (*remote.Client, error) {
		client, err := remote.NewClient(remote.Options{
			URL: url, Timeout: seconds(r.Timeout), Retries: retries, Concurrency: r.Concurrency, Batch: r.Batch,
		})
		if err != nil {
			return nil, usage.Errorf("--index: %w", err)
		}
		m.onClose(client.Close)
		return client, nil
	}
	trial, err := open(min(r.Retries, 2))
	if err != nil {
		return Corpus{}, err
	}
	var questions []string
	for _, task := range rollout.Tasks(files...) {
		questions = append(questions, task.Text)
	}
	trying := progress.Wait("Trying the retriever")
	identity, err := probe.Identify(ctx, trial, url, questions)
	trying.End()
	if err != nil {
		return Corpus{}, err
	}
	if r.Changing {
		identity = url
	}
	client, err := open(r.Retries)
	return Corpus{Searcher: client, Name: url, identity: identity}, err
}

func (m *Machine) openWeb(service string, r recipe.Retriever) (search.Searcher, error) {
	variable := cmp.Or(r.Web.KeyVariable, strings.ToUpper(service)+"_API_KEY")
	if r.Web.Cache == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("%w: set retriever.web.cache", err)
		}
		r.Web.Cache = filepath.Join(cache, "forage", "web")
	}
	searcher, err := web.New(web.Options{
		Service: service, Key: os.Getenv(variable), URL: r.Web.URL, Cache: r.Web.Cache, Budget: r.Web.Budget,
		Timeout: seconds(r.Timeout), Retries: r.Retries, Concurrency: r.Concurrency,
	})
	if errors.Is(err, web.ErrNoKey) {
		return nil, usage.Errorf("%w: put it in %s", err, variable)
	}
	if err != nil {
		return nil, usage.Mark(err)
	}
	m.onClose(func() {
		m.note("Sent %s to %s, of the %d that retriever.web.budget allows. Results are kept in %s.",
			english.Plural(searcher.Sent(), "query", "queries"), service, r.Web.Budget, r.Web.Cache)
	})
	return searcher, nil
}

func (m *Machine) indexParagraphs(ctx context.Context, s recipe.Settings, files []*dataset.File) (Corpus, error) {
	r := s.Retriever
	if usesVectors(r) && r.Encoder == "" {
		return Corpus{}, usage.Errorf("retriever.mode is %s: give an --index that has vectors, "+
			"or set retriever.encoder to encode the paragraphs inside the data", r.Mode)
	}
	var paths []string
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	paragraphs := dataset.Paragraphs(files...)
	if len(paragraphs) == 0 {
		return Corpus{}, fmt.Errorf("there are no paragraphs to search in %s: give --index", strings.Join(paths, " or "))
	}
	dir, err := os.MkdirTemp("", "forage-index-")
	if err != nil {
		return Corpus{}, err
	}
	m.onClose(func() { _ = os.RemoveAll(dir) })
	var scripts passage.CJKCounter
	done, end := m.progressIfMany("Indexing paragraphs", len(paragraphs))
	documents := func(yield func(search.Document, error) bool) {
		for _, paragraph := range paragraphs {
			scripts.Add(paragraph.Text)
			done()
			if !yield(paragraph, nil) {
				return
			}
		}
	}
	_, err = bm25.Build(ctx, dir, documents, bm25.BuildOptions{Analyzer: r.Analyzer})
	end()
	if err != nil {
		return Corpus{}, err
	}
	if advice := scripts.Advice(r.Analyzer, "--set retriever.analyzer=cjk"); advice != "" {
		m.note("%s", advice)
	}
	if usesVectors(r) {
		if _, err := m.AddVectors(ctx, s, dir, nil, nil); err != nil {
			return Corpus{}, err
		}
	}
	return m.openIndex(ctx, s, dir, "the paragraphs in "+strings.Join(paths, " and "))
}

func (m *Machine) openIndex(ctx context.Context, s recipe.Settings, dir, name string) (Corpus, error) {
	r := s.Retriever
	opening := progress.Wait("Opening the index")
	index, err := bm25.Open(dir, bm25.Options{K1: r.K1, B: r.B, CachedQueries: r.CachedQueries})
	opening.End()
	if err != nil {
		return Corpus{}, err
	}
	m.onClose(func() { _ = index.Close() })
	identity := index.Fingerprint()
	if usesModels(r) || template.Has(s.Episode.Passage, "title_line") {
		identity = fingerprintWithQuotes(index)
	}
	if usual := bm25.Defaults(); index.Analyzer() != "english" || r.K1 != usual.K1 || r.B != usual.B {
		identity += fmt.Sprintf(" %s %v %v", index.Analyzer(), r.K1, r.B)
	}
	corpus := Corpus{Searcher: index, Name: name, Documents: index.Len(), identity: identity}
	if _, err := os.Stat(vectors.In(dir)); err == nil && !usesVectors(r) {
		m.note("%s is searched by BM25. To use its vectors, set retriever.mode to dense or hybrid.", name)
	}
	if !usesModels(r) {
		return corpus, nil
	}
	return m.withModels(ctx, s, dir, index, corpus)
}

// fingerprintWithQuotes is for whatever reads a title as its corpus wrote it. Other runs can go on with an index that is built anew.
func fingerprintWithQuotes(index *bm25.Index) string {
	if index.HasBareTitles() {
		return index.Fingerprint() + " with bare titles"
	}
	return index.Fingerprint()
}
