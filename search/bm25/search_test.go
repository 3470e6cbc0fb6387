package bm25

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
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
func bruteForce(documents []search.Document, query string, k1, b float64) (hits []search.Hit) {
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
			scores[i] += idf * tf[i] / (tf[i] + k1*(1-b+b*float64(len(words[i]))/(total/n)))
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
	documents := make([]search.Document, 12_500)
	for i := range documents {
		documents[i] = search.Document{
			ID:    strconv.Itoa(len(documents) - i),
			Title: phrase(random, random.IntN(3)),
			Text:  phrase(random, random.IntN(2*meanLength)),
		}
	}
	dir := buildWith(t, stream(documents...), BuildOptions{batchBytes: 2 << 20})
	for i := range 40 {
		o := []Options{Defaults(), {K1: 1.5, B: 0.75}, {K1: 2}}[i%3]
		index := openWith(t, dir, o)
		query := phrase(random, i%6) + " " + vocabulary[random.IntN(len(vocabulary))]
		top := []int{1, 3, 100, math.MaxInt}[i%4]
		got, err := index.Search(t.Context(), query, top)
		check(t, err)
		want := bruteForce(documents, query, o.K1, o.B)
		if !slices.EqualFunc(got, want[:min(top, len(want))], func(x, y search.Hit) bool {
			return x.Document == y.Document && math.Abs(x.Score-y.Score) < 1e-10
		}) {
			t.Errorf("the top %d for %q differ from the formula's", top, query)
		}
	}
}

// exhaustive scores every document that holds a term, from the documents' own words.
func exhaustive(x *Index, documents []search.Document, query string, top int) (best []match) {
	scores := make([]points, len(documents))
	words := strings.Fields(query)
	for _, word := range slices.Compact(slices.Sorted(slices.Values(words))) {
		cursors, _ := x.cursors(strings.Repeat(word+" ", strings.Count(" "+strings.Join(words, "  ")+" ", " "+word+" ")))
		for i, d := range documents {
			if frequency := strings.Count(d.Text, " "+word+","); frequency > 0 {
				scores[i] += cursors[0].score(uint32(i), uint32(frequency))
			}
		}
	}
	for i, score := range scores {
		if score > 0 {
			best = append(best, match{uint32(i), score})
		}
	}
	slices.SortStableFunc(best, func(a, b match) int { return cmp.Compare(b.score, a.score) })
	return best[:min(top, len(best))]
}

func TestPruningChangesNoResult(t *testing.T) {
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 3))
		// Few words and short documents give many ties; a long corpus, lists of every width.
		words := vocabulary[:[]int{4, 60, 2000}[seed%3]]
		longest := []int{3, 30}[seed/3%2]
		size := []int{40, 700, 9000, 5000}[seed%4]
		if seed == 2 {
			size = 70_000
		}
		draw := func() string { return words[int(math.Pow(float64(len(words)+1), random.Float64()))-1] }
		documents := make([]search.Document, size)
		for i := range documents {
			documents[i].ID = strconv.Itoa(i)
			for range random.IntN(longest + 1) {
				documents[i].Text += " " + draw() + ","
			}
			if random.IntN(300) == 0 {
				documents[i].Text += strings.Repeat(" "+draw()+",", random.IntN(600))
			}
		}
		dir := buildWith(t, stream(documents...), BuildOptions{batchBytes: 1 << 20})
		for _, o := range []Options{{K1: 0.9, B: 0.4}, {K1: 3 * random.Float64(), B: random.Float64()}, {K1: 0}, {K1: 1.2, B: 1}} {
			x := openWith(t, dir, o)
			for range 12 {
				query := ""
				top := []int{1, 3, 10, 200}[random.IntN(4)]
				for range 1 + random.IntN(12) {
					query += draw() + " "
				}
				got, err := x.matches(t.Context(), request{query, top})
				check(t, err)
				if want := exhaustive(x, documents, query, top); !slices.Equal(got, want) {
					t.Fatalf("seed %d, %+v, %q:\ngot  %v\nwant %v", seed, o, query, got, want)
				}
			}
		}
	}
}

func TestRepeatedQueriesAreCached(t *testing.T) {
	x := open(t, build(t, texts("red fox", "fox")))
	first, more := ids(t, x, "fox", 1), ids(t, x, "fox", 2)
	x.postings = nil // so that only the cache can answer
	if again := ids(t, x, "fox", 1); first != "1" || more != "1 0" || again != first {
		t.Errorf("got %q, %q and %q", first, more, again)
	}
}

func TestAnalyzers(t *testing.T) {
	passages := texts("서울은 대한민국의 수도이다.", "부산은 1876년에 개항한 항구 도시이다.", "北京是中国的首都。", "東京タワーは港区にある。猫", "The running ＤＯＧＳ")
	for analyzer, queries := range map[string]map[string]string{
		"cjk":   {"대한민국 수도는 어디인가": "0", "서울": "0", "1876": "1", "항구가": "1", "中国首都": "2", "ﾀﾜｰ": "3", "猫": "3", "dogs": "4"},
		"plain": {"the": "4", "Running": "4", "run": ""},
	} {
		x := open(t, buildWith(t, passages, BuildOptions{Analyzer: analyzer}))
		for query, want := range queries {
			if got := ids(t, x, query, 1); got != want {
				t.Errorf("%s: %q found %q, want %q", analyzer, query, got, want)
			}
		}
	}
}

// FuzzAnyTextFindsItself covers the analyzers, and the writing and reading of runs and postings.
func FuzzAnyTextFindsItself(f *testing.F) {
	for _, text := range []string{"Röntgen's rays", "서울은 1876년에 東京", "\x00\x01\xff a", strings.Repeat("y", 1<<20)[:300]} {
		f.Add(text, uint8(len(text)))
	}
	f.Fuzz(func(t *testing.T, text string, choice uint8) {
		name := []string{"english", "cjk", "plain"}[choice%3]
		want := ""
		for word := range strings.FieldsSeq(text) {
			if len(analyzers[name].terms(word)) > 0 {
				want = "1"
			}
		}
		x := open(t, buildWith(t, stream(search.Document{ID: "0"}, search.Document{ID: "1", Title: text}), BuildOptions{Analyzer: name}))
		titled, err := x.Titled(t.Context(), text)
		if len(text) <= (256<<10) && ids(t, x, text, 2) != want || err != nil || len(titled) != min(len(text), 1) {
			t.Errorf("%s does not find %q", name, text)
		}
	})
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
	_, err = index.Search(t.Context(), strings.Repeat("x", (256<<10)+1), 1)
	wantError(t, err, "the limit is")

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
	const size, searches = 120_000, 20 // more bytes than a window has, which a pool may drop
	index := openWith(t, build(t, texts(slices.Repeat([]string{"red fox"}, size)...)), Options{K1: 1})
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
	index := open(t, build(t, search.ReadCorpus(search.CorpusOptions{}, shareddata.Path(t, "scifact/corpus.jsonl"))))
	queries, err := search.ReadQueries(shareddata.Path(t, "scifact/queries.jsonl"))
	check(t, err)
	judgements, err := search.ReadJudgements(shareddata.Path(t, "scifact/qrels/test.tsv"))
	check(t, err)
	ndcg := 0.0
	for _, query := range queries {
		hits, err := index.Search(t.Context(), query.Text, 10)
		check(t, err)
		its, _ := judgements[query.ID].Measure(hits, 10)
		ndcg += its / float64(len(queries))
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
	benchmarkSearch(b, search.ReadCorpus(search.CorpusOptions{}, shareddata.Path(b, "scifact/corpus.jsonl")), queries, 10)
}

func benchmarkSearch(b *testing.B, documents corpus, queries []string, top int) {
	index := openWith(b, build(b, documents), Options{K1: 0.9, B: 0.4})
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if _, err := index.Search(b.Context(), queries[i%len(queries)], top); err != nil {
			b.Fatal(err)
		}
	}
}
