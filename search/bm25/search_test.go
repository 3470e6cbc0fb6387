package bm25

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/forage/forage/internal/shareddata"
	"github.com/forage/forage/search"
)

// madeUpWords are all the words like "kalo".
func madeUpWords() (words []string) {
	var syllables []string
	for _, consonant := range "bcdfghjklmnprstvwyz" {
		for _, vowel := range "aeiou" {
			syllables = append(syllables, string(consonant)+string(vowel))
		}
	}
	for _, first := range syllables {
		for _, second := range syllables {
			words = append(words, first+second)
		}
	}
	return words
}

var vocabulary = madeUpWords()

// phrase draws words with a long tail: a few are everywhere, and many occur once.
func phrase(random *rand.Rand, length int) string {
	words := make([]string, length)
	for i := range words {
		words[i] = vocabulary[int(math.Pow(float64(len(vocabulary)), math.Pow(random.Float64(), 3)))-1]
	}
	return strings.Join(words, " ")
}

// bruteForce ranks by the formula alone, for text that analysis leaves distinct.
func bruteForce(documents []search.Document, query string) (hits []search.Hit) {
	n, total := float64(len(documents)), 0.0
	words := make([][]string, len(documents))
	for i, document := range documents {
		words[i] = strings.Fields(document.Title + " " + document.Text)
		total += float64(len(words[i]))
	}
	scores := make([]float64, len(documents))
	for term := range strings.FieldsSeq(query) {
		tf, df := make([]float64, len(documents)), 0.0
		for i := range documents {
			for _, word := range words[i] {
				if word == term {
					tf[i]++
				}
			}
			df += min(tf[i], 1)
		}
		idf := math.Log(1 + (n-df+0.5)/(df+0.5))
		for i := range documents {
			scores[i] += idf * tf[i] / (tf[i] + 0.9*(0.6+0.4*float64(len(words[i]))/(total/n)))
		}
	}
	for i, score := range scores {
		if score > 0 {
			hits = append(hits, search.Hit{Document: documents[i], Score: score})
		}
	}
	slices.SortStableFunc(hits, func(x, y search.Hit) int {
		if math.Abs(x.Score-y.Score) < 1e-12 {
			return 0
		}
		return cmp.Compare(y.Score, x.Score)
	})
	return hits
}

func TestSearchMatchesTheFormula(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const meanLength = 50
	documents := make([]search.Document, 5*batchTerms/2/meanLength) // three batches
	for i := range documents {
		documents[i] = search.Document{
			ID:    strconv.Itoa(len(documents) - i),
			Title: phrase(random, random.IntN(3)),
			Text:  phrase(random, random.IntN(2*meanLength)),
		}
	}
	index := open(t, build(t, stream(documents...)))
	for i := range 40 {
		query := phrase(random, i%6) + " " + vocabulary[random.IntN(len(vocabulary))]
		top := []int{1, 3, 100, math.MaxInt}[i%4]
		got, err := index.Search(t.Context(), query, top)
		check(t, err)
		want := bruteForce(documents, query)
		if !slices.EqualFunc(got, want[:min(top, len(want))], func(x, y search.Hit) bool {
			return x.Document == y.Document && math.Abs(x.Score-y.Score) < 1e-12
		}) {
			t.Errorf("the top %d for %q differ from the formula's", top, query)
		}
	}
}

func ids(t *testing.T, index *Index, query string, top int) string {
	t.Helper()
	hits, err := index.Search(t.Context(), query, top)
	if err != nil {
		t.Error(err)
	}
	var ids []string
	for _, hit := range hits {
		ids = append(ids, hit.ID)
	}
	return strings.Join(ids, " ")
}

func TestTiesGoToTheEarlierDocument(t *testing.T) {
	index := open(t, build(t, texts(append(slices.Repeat([]string{"red fox"}, 20), "fox")...)))
	if got := ids(t, index, "fox", 4); got != "20 0 1 2" {
		t.Errorf("got %s", got)
	}
}

func TestQueriesAreWords(t *testing.T) {
	index := open(t, build(t, texts("The Who", "Röntgen's rays", "running dogs", "", "bad\xffbytes")))
	for query, want := range map[string]string{
		"who":                "0",
		"RÖNTGEN":            "1",
		"ro\u0308ntgen":      "1",
		"\ufffd😀 ray":        "1",
		"runs":               "2",
		`-title:"(dog* AND `: "2",
		"\xe2\x80\x00dog":    "2",
		"bytes":              "4",
		"the":                "",
		"cat":                "",
		"":                   "",
	} {
		if got := ids(t, index, query, 5); got != want {
			t.Errorf("%q found %q, want %q", query, got, want)
		}
	}
}

func TestCorpusWithoutTerms(t *testing.T) {
	if got := ids(t, open(t, build(t, texts("", "the"))), "the fox", 1); got != "" {
		t.Errorf("found %q", got)
	}
}

func TestMadeUpWordsStayDistinct(t *testing.T) {
	index := open(t, build(t, texts(vocabulary...)))
	for i, word := range vocabulary {
		if got := ids(t, index, word, 2); got != strconv.Itoa(i) {
			t.Errorf("%s found %q, want only %d", word, got, i)
		}
	}
}

func TestConcurrentReaders(t *testing.T) {
	dir := build(t, texts(vocabulary[:200]...))
	var searchers sync.WaitGroup
	for _, index := range slices.Repeat([]*Index{open(t, dir), open(t, dir)}, 4) {
		searchers.Go(func() {
			for i, word := range vocabulary[:200] {
				if got := ids(t, index, word, 1); got != strconv.Itoa(i) {
					t.Errorf("%s found %q, want %d", word, got, i)
				}
			}
		})
	}
	searchers.Wait()
}

func TestSearchErrors(t *testing.T) {
	index := open(t, build(t, texts("fox")))
	_, err := index.Search(t.Context(), "fox", 0)
	wantError(t, err, "at least 1")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := index.Search(ctx, "fox", 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after cancelling", err)
	}

	check(t, index.Close())
	_, err = index.Search(t.Context(), "fox", 1)
	wantError(t, err, "closed")
}

func TestSearchAllocatesLessThanAByteADocument(t *testing.T) {
	const size, searches = 30_000, 20
	index := open(t, build(t, texts(slices.Repeat([]string{"red fox"}, size)...)))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range searches {
		ids(t, index, "red fox", 3)
	}
	runtime.ReadMemStats(&after)
	if bytes := (after.TotalAlloc - before.TotalAlloc) / searches; bytes >= size {
		t.Errorf("a search of %d documents allocated %d bytes", size, bytes)
	}
}

func TestSciFactMatchesLucene(t *testing.T) {
	index := open(t, build(t, search.ReadCorpus(shareddata.Path(t, "scifact/corpus.jsonl"))))
	queries, err := search.ReadQueries(shareddata.Path(t, "scifact/queries.jsonl"))
	check(t, err)
	qrels, err := os.ReadFile(shareddata.Path(t, "scifact/qrels/test.tsv"))
	check(t, err)
	relevant := map[string][]string{} // every judgement in the file is 1
	for row := range slices.Chunk(strings.Fields(string(qrels))[3:], 3) {
		relevant[row[0]] = append(relevant[row[0]], row[1])
	}

	discount := func(rank int) float64 { return 1 / math.Log2(float64(rank+2)) }
	ndcg := 0.0
	for _, query := range queries {
		hits, err := index.Search(t.Context(), query.Text, 10)
		check(t, err)
		gain, ideal := 0.0, 0.0
		for rank, hit := range hits {
			if slices.Contains(relevant[query.ID], hit.ID) {
				gain += discount(rank)
			}
		}
		for rank := range min(10, len(relevant[query.ID])) {
			ideal += discount(rank)
		}
		ndcg += gain / ideal / float64(len(queries))
	}
	const lucene = 0.6789
	t.Logf("nDCG@10 is %.4f; Lucene's is %.4f", ndcg, lucene)
	if near := math.Abs(ndcg-lucene) <= 0.005; !near {
		t.Error("they are more than 0.005 apart")
	}
}

// BenchmarkSearchTiny has the shape of the demo: a query names one thing, and a
// relation that a sixth of the passages state.
func BenchmarkSearchTiny(b *testing.B) {
	relations := []string{"born", "mayor", "founded", "employer", "based", "spouse"}
	passages, queries := make([]string, 1200), make([]string, 1200)
	for i := range passages {
		name, relation := vocabulary[i/6]+" "+vocabulary[500+i/6], relations[i%6]
		passages[i] = name + " was " + relation + " in " + vocabulary[i%200] + " " + vocabulary[500+i%200] + " ."
		queries[i] = relation + " " + name
	}
	benchmarkSearch(b, texts(passages...), queries, 1)
}

func BenchmarkSearchSciFact(b *testing.B) {
	claims, err := search.ReadQueries(shareddata.Path(b, "scifact/queries.jsonl"))
	check(b, err)
	var queries []string
	for _, claim := range claims {
		queries = append(queries, claim.Text)
	}
	benchmarkSearch(b, search.ReadCorpus(shareddata.Path(b, "scifact/corpus.jsonl")), queries, 10)
}

func benchmarkSearch(b *testing.B, documents corpus, queries []string, top int) {
	index := open(b, build(b, documents))
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := index.Search(b.Context(), queries[i%len(queries)], top); err != nil {
			b.Fatal(err)
		}
	}
}
