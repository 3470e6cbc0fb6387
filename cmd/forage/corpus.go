package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/search/remote"
	"github.com/forage/forage/search/web"
	"github.com/forage/forage/train/dataset"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// A corpus is an open searcher and what to call it. Results name it, since a small one flatters a score.
// Hand on the Searcher itself, whose other methods the corpus hides.
type corpus struct {
	Searcher  search.Searcher
	name      string
	identity  string // changes when its results would
	documents int    // 0 if a server has them
}

func (c corpus) String() string {
	if c.documents == 0 {
		return c.name
	}
	return fmt.Sprintf("%s (%d passages)", c.name, c.documents)
}

func (c corpus) showsSnippets() bool {
	_, does := c.Searcher.(search.Snippets)
	return does
}

func isServer(name string) bool {
	return strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://") || strings.HasPrefix(name, "web:")
}

// openCorpus opens what --index names or, if that is empty, indexes the paragraphs inside the files.
func (s *session) openCorpus(settings recipe.Settings, name string, files []*dataset.File) (c corpus, err error) {
	r := settings.Retriever
	switch service, isWeb := strings.CutPrefix(name, "web:"); {
	case isServer(name) && settings.Episode.Offers(rollout.Open):
		return c, usageError{errors.New("episode.tools has open, which reads whole documents, and so needs an index on this machine")}
	case isWeb:
		c.Searcher, err = s.openWeb(service, r)
	case isServer(name):
		c.Searcher, err = s.openRetriever(name, r)
	case name == "":
		return s.indexParagraphs(files, r)
	default:
		return s.openIndex(name, name, r)
	}
	c.name, c.identity = name, name
	return c, err
}

func seconds(number float64) time.Duration { return time.Duration(number * float64(time.Second)) }

// openRetriever tries one query, so that a wrong address is refused before a model is loaded.
func (s *session) openRetriever(url string, r recipe.Retriever) (search.Searcher, error) {
	open := func(retries int) (*remote.Client, error) {
		client, err := remote.NewClient(remote.Options{URL: url, Timeout: seconds(r.Timeout), Retries: retries, Concurrency: r.Concurrency, Batch: r.Batch})
		if err != nil {
			return nil, usageError{fmt.Errorf("--index: %w", err)}
		}
		s.atEnd(client.Close)
		return client, nil
	}
	trial, err := open(min(r.Retries, 2))
	if err == nil {
		_, err = trial.Search(s.ctx, "river", 1)
	}
	if err != nil {
		return nil, err
	}
	return open(r.Retries)
}

func (s *session) openWeb(service string, r recipe.Retriever) (search.Searcher, error) {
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
		err = fmt.Errorf("%w: put it in %s", err, variable)
	}
	if err != nil {
		return nil, usageError{err}
	}
	s.atEnd(func() {
		note("Sent %s to %s, of the %d that retriever.web.budget allows. Results are kept in %s.", english.Plural(searcher.Sent(), "query", "queries"), service, r.Web.Budget, r.Web.Cache)
	})
	return searcher, nil
}

func (s *session) indexParagraphs(files []*dataset.File, r recipe.Retriever) (corpus, error) {
	var paths []string
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	paragraphs := dataset.Paragraphs(files...)
	if len(paragraphs) == 0 {
		return corpus{}, fmt.Errorf("there are no paragraphs to search in %s: give --index", strings.Join(paths, " or "))
	}
	dir, err := os.MkdirTemp("", "forage-index-")
	if err != nil {
		return corpus{}, err
	}
	s.atEnd(func() { _ = os.RemoveAll(dir) })
	_, err = buildIndex(s.ctx, dir, func(yield func(search.Document, error) bool) {
		for i := 0; i < len(paragraphs) && yield(paragraphs[i], nil); i++ {
		}
	}, bm25.BuildOptions{Analyzer: r.Analyzer}, "--set retriever.analyzer=cjk")
	if err != nil {
		return corpus{}, err
	}
	return s.openIndex(dir, "the paragraphs in "+strings.Join(paths, " and "), r)
}

func (s *session) openIndex(dir, name string, r recipe.Retriever) (corpus, error) {
	index, err := bm25.Open(dir, bm25.Options{K1: r.K1, B: r.B, CachedQueries: r.CachedQueries})
	if err != nil {
		return corpus{}, err
	}
	s.atEnd(func() { _ = index.Close() })
	c := corpus{index, name, index.Fingerprint(), index.Len()}
	if usual := bm25.Defaults(); index.Analyzer() != "english" || r.K1 != usual.K1 || r.B != usual.B {
		c.identity += fmt.Sprintf(" %s %v %v", index.Analyzer(), r.K1, r.B)
	}
	return c, nil
}
