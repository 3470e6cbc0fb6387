package recipe

import (
	"errors"
)

// Retriever says how the index is searched.
type Retriever struct {
	Analyzer      string  `yaml:"analyzer"`       // for the paragraphs inside the data; an index keeps the one that it was built with
	K1            float64 `yaml:"k1"`             // BM25's saturation of a term's frequency
	B             float64 `yaml:"b"`              // BM25's allowance for a passage's length
	CachedQueries int     `yaml:"cached_queries"` // recent queries whose results an index keeps in memory; 0 for none

	Timeout     float64 `yaml:"timeout"`     // seconds that a server may take over one attempt
	Retries     int     `yaml:"retries"`     // further attempts
	Concurrency int     `yaml:"concurrency"` // requests under way at once
	Batch       int     `yaml:"batch"`       // the most queries in one request to `/retrieve`
	Web         Web     `yaml:"web"`
}

// Web is for a paid search service. Each text that is empty takes the service's default.
type Web struct {
	URL         string `yaml:"url"`          // in place of the service's own
	KeyVariable string `yaml:"key_variable"` // the variable that holds the key; by default `SERPER_API_KEY` or `SERPAPI_API_KEY`
	Cache       string `yaml:"cache"`        // a folder; by default `~/.cache/forage/web`
	Budget      int    `yaml:"budget"`       // the most new queries that one command sends
}

func (r Retriever) validate() error {
	switch {
	case r.K1 > 1000:
		return errors.New("k1 must be at most 1000")
	case r.B > 1:
		return errors.New("b must be at most 1")
	case r.Timeout == 0 || r.Timeout > 1e6:
		return errors.New("timeout must be positive, and at most a million seconds")
	case r.Concurrency < 1 || r.Concurrency > 1<<16 || r.Batch < 1:
		return errors.New("concurrency must be from 1 to 65536, and retriever.batch at least 1")
	}
	return nil
}
