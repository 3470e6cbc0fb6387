package recipe

// Retriever says how the index is searched.
type Retriever struct {
	// How an index on this machine is ranked: by `bm25`, by its [vectors](dense.md) with `dense`, or by both with `hybrid`.
	Mode string `yaml:"mode"`
	// A [cross-encoder](dense.md#reranking) that puts each search's best passages in a new order, as a Hugging Face name or a folder.
	// If it is empty, there is none.
	Reranker string `yaml:"reranker"`
	// How many passages the reranker reads for each query. It never reads fewer than the search asks for.
	Candidates int `yaml:"candidates"`

	// The [encoder](dense.md#encoders) that makes the vectors of a new index, or of the paragraphs inside the data, as a Hugging Face name
	// or a folder. An index that has vectors knows its encoder, so for that this is needed only if the encoder has moved.
	Encoder string `yaml:"encoder"`
	// How a passage is written for the encoder and the reranker: `plain` is its title, a space and its text, and `search-r1` puts the title
	// in quotes on a line of its own. If it is empty, an index's own layout applies, and otherwise `plain`.
	Layout string `yaml:"layout"`
	// The text that is put before a query for the encoder, or `none`. If it is empty, the index's or the encoder's own applies.
	QueryPrefix string `yaml:"query_prefix"`
	// The text that is put before a passage for the encoder, or `none`. If it is empty, the index's or the encoder's own applies.
	PassagePrefix string `yaml:"passage_prefix"`
	// How the encoder makes one vector of a text's tokens: `mean`, `cls` or `lasttoken`. If it is empty, the index's or the encoder's own
	// pooling applies.
	Pooling string `yaml:"pooling"`
	// The most tokens of a text that the encoder reads. At 0, the index's or the encoder's own limit applies.
	MaxTokens int `yaml:"max_tokens"`
	// How the vectors of a new index will be [scanned](dense.md#large-corpora): `exact`, as 2-bit `codes`, or by `auto`, which takes codes
	// for more than 2 GB of vectors. An existing index is scanned as it was built.
	Scan string `yaml:"scan"`
	// How many passages `forage plan` assumes for an index whose vectors have not been built yet.
	Passages int `yaml:"passages"`

	// How text is [split into terms](search.md#scoring) when the paragraphs inside the data are indexed. `english` stems words and drops
	// stop words, `english-folded` also ignores accents, `cjk` is for Chinese, Japanese and Korean, and `plain` only puts words in
	// lower case. An existing index keeps the analyzer that it was built with.
	Analyzer string `yaml:"analyzer"`
	// BM25's k1, from 0 to 1000. The higher it is, the more a term's repeats in a passage add to the score.
	K1 float64 `yaml:"k1"`
	// BM25's b, from 0 to 1. The higher it is, the more a long passage's score is reduced.
	B float64 `yaml:"b"`
	// How many recent queries a local index keeps the results of in memory. 0 turns that cache off.
	CachedQueries int `yaml:"cached_queries"`

	// Seconds that a retriever server or a web search service may take over one attempt at a request.
	Timeout float64 `yaml:"timeout"`
	// How many times a failed request to a retriever server or a web search service is tried again, before the command stops.
	Retries int `yaml:"retries"`
	// The most requests under way at once to a retriever server or a web search service. 0 means 1 for a retriever, since Search-R1's
	// can take no more, and 4 for the web.
	Concurrency int `yaml:"concurrency"`
	// The most queries in one request to a retriever server's `/retrieve`.
	Batch int `yaml:"batch"`
	// If true, a retriever server's results may change, as those of a live corpus do. It is then known by its URL alone, and a run or an
	// evaluation resumes whatever it finds.
	Changing bool `yaml:"changing"`

	Web Web `yaml:"web"`
}

// Web is for a paid search service. Each text that is empty takes the service's default.
type Web struct {
	// The URL to which [web searches](search.md#the-web) are sent. If it is empty, they go to the search service's own.
	URL string `yaml:"url"`
	// The environment variable that holds the web search service's API key. If it is empty, that is `SERPER_API_KEY` or `SERPAPI_API_KEY`,
	// depending on the service.
	KeyVariable string `yaml:"key_variable"`
	// The folder in which the results of web searches are kept. If it is empty, that is `~/.cache/forage/web`.
	Cache string `yaml:"cache"`
	// The most new queries that one command may send to the web search service, after which it stops. Cached queries
	// do not count, and 0 uses the cache alone.
	Budget int `yaml:"budget"`
}
