package local

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/forage/forage/internal/gather"
	"github.com/forage/forage/internal/passage"
	"github.com/forage/forage/internal/ranking"
	"github.com/forage/forage/internal/usage"
	"github.com/forage/forage/internal/vectors"
	"github.com/forage/forage/model"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/recipe"
)

// A rankedIndex is an index whose passages are ranked with the help of models.
type rankedIndex struct {
	search.Library
	rank ranking.Ranker
}

func (x rankedIndex) Search(ctx context.Context, query string, top int) ([]search.Hit, error) {
	if err := errors.Join(search.Check(query, top), ctx.Err()); err != nil {
		return nil, err
	}
	matches, err := x.rank(ctx, query, top)
	if err != nil {
		return nil, err
	}
	hits := make([]search.Hit, len(matches))
	for i, match := range matches {
		hits[i].Score = match.Score
		if hits[i].Document, err = x.Document(match.Row); err != nil {
			return nil, err
		}
	}
	return hits, nil
}

// QueriesAtOnce tells a caller with many queries how many to have under way.
func (rankedIndex) QueriesAtOnce() int { return 2 * queriesAPass }

const queriesAPass = 256

// A rankingPlan is the models that are to rank an index. Either may be absent.
type rankingPlan struct {
	settings          recipe.Settings
	dir               string
	index             *bm25.Index
	stored            vectors.Manifest
	encoder, reranker *foundEncoder
}

// withModels gives a corpus that is ranked by BM25 the ranking that the settings ask for.
func (m *Machine) withModels(ctx context.Context, s recipe.Settings, dir string, index *bm25.Index, c Corpus) (Corpus, error) {
	p := rankingPlan{settings: s, dir: dir, index: index}
	if err := p.findModels(ctx, m, c.Name); err != nil {
		return Corpus{}, err
	}
	if err := m.reserve(ctx, s, p.retrieval()); err != nil {
		return Corpus{}, err
	}
	rank, err := p.load(ctx, m)
	if err != nil {
		return Corpus{}, err
	}
	c.Searcher = rankedIndex{index, ranking.Cached(rank, s.Retriever.CachedQueries)}
	c.identity += " " + p.identity()
	c.ranking = p.String()
	return c, nil
}

func (p *rankingPlan) findModels(ctx context.Context, m *Machine, name string) (err error) {
	r := p.settings.Retriever
	if usesVectors(r) {
		p.stored, err = vectors.ReadManifest(vectors.In(p.dir))
		switch {
		case errors.Is(err, vectors.ErrNone):
			return usage.Errorf("retriever.mode is %s, but %s has no vectors: add them with forage index --encoder NAME --out %[2]s, "+
				"or set retriever.mode=bm25", r.Mode, name)
		case err != nil:
			return err
		case p.stored.Corpus != fingerprintWithQuotes(p.index):
			return fmt.Errorf("the vectors in %s are of another corpus: remove that folder, and add them again", vectors.In(p.dir))
		}
		found, err := m.findIndexsEncoder(ctx, name, p.stored.Encoding, r)
		if err != nil {
			return err
		}
		p.encoder = &found
	}
	if r.Reranker == "" {
		return nil
	}
	found, err := m.findEncoder(ctx, r.Reranker, true)
	if err != nil {
		return err
	}
	found.encoding.Layout, err = p.rerankersLayout()
	p.reranker = &found
	return err
}

// rerankersLayout is the setting's, or else that of the index's vectors, whether or not those are searched.
func (p *rankingPlan) rerankersLayout() (vectors.Layout, error) {
	if layout := p.settings.Retriever.Layout; layout != "" {
		return vectors.Layout(layout), nil
	}
	stored, err := vectors.ReadManifest(vectors.In(p.dir))
	if errors.Is(err, vectors.ErrNone) {
		return vectors.Plain, nil
	}
	return stored.Layout, err
}

func usesVectors(r recipe.Retriever) bool { return r.Mode == "dense" || r.Mode == "hybrid" }

func usesModels(r recipe.Retriever) bool { return usesVectors(r) || r.Reranker != "" }

func (p *rankingPlan) retrieval() model.Retrieval {
	r := model.Retrieval{Passages: p.stored.Rows, IsCoded: p.stored.IsCoded, Candidates: candidatesOf(p.settings)}
	if p.encoder != nil {
		r.Encoder = p.encoder.tenant(p.settings)
	}
	if p.reranker != nil {
		r.Reranker = p.reranker.tenant(p.settings)
	}
	return r
}

func candidatesOf(s recipe.Settings) int { return max(s.Retriever.Candidates, s.Episode.Top) }

// identity changes when the results would.
func (p *rankingPlan) identity() string {
	r := p.settings.Retriever
	text := fmt.Appendf(nil, "%s %s %q %v", r.Mode, p.stored.Fingerprint, settingsOf(p.stored.Encoding), p.stored.IsCoded)
	if p.reranker != nil {
		text = fmt.Appendf(text, " %s %s %d", p.reranker.encoding.Fingerprint, p.reranker.encoding.Layout, r.Candidates)
	}
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

func (p *rankingPlan) String() string {
	text := "BM25"
	if p.encoder != nil {
		text = p.settings.Retriever.Mode + " by " + p.encoder.shortName()
	}
	if p.reranker != nil {
		text += ", reranked by " + p.reranker.shortName()
	}
	return text
}

func (p *rankingPlan) load(ctx context.Context, m *Machine) (rank ranking.Ranker, err error) {
	rank = p.byBM25
	if p.encoder != nil {
		if rank, err = p.loadDense(ctx, m); err != nil {
			return nil, err
		}
	}
	if p.settings.Retriever.Mode == "hybrid" {
		rank = ranking.Fuse(p.byBM25, rank)
	}
	if p.reranker == nil {
		return rank, nil
	}
	reranker, err := m.loadEncoder(ctx, p.settings, *p.reranker)
	if err != nil {
		return nil, err
	}
	return ranking.Rerank(rank, p.settings.Retriever.Candidates, p.scorer(ctx, reranker)), nil
}

func (p *rankingPlan) byBM25(ctx context.Context, query string, top int) ([]vectors.Match, error) {
	rows, err := p.index.Positions(ctx, query, top)
	matches := make([]vectors.Match, len(rows))
	for i, row := range rows {
		matches[i].Row = row // and only its rank is used
	}
	return matches, err
}

// sharedAtMost keeps a deterministic run's texts out of one another's batches, on whose shape a GPU's rounding depends.
func (p *rankingPlan) sharedAtMost(queries int) int {
	if p.settings.Deterministic {
		return 1
	}
	return queries
}

type denseQuery struct {
	text string
	top  int
}

func (p *rankingPlan) loadDense(ctx context.Context, m *Machine) (ranking.Ranker, error) {
	encoder, err := m.loadEncoder(ctx, p.settings, *p.encoder)
	if err != nil {
		return nil, err
	}
	table, err := m.loadVectors(ctx, p.settings, vectors.In(p.dir))
	if err != nil {
		return nil, err
	}
	lasting := context.WithoutCancel(ctx)
	queue := &gather.Queue[denseQuery, []vectors.Match]{Most: queriesAPass, Work: func(queries []denseQuery) ([][]vectors.Match, error) {
		return p.pass(lasting, encoder, table, queries)
	}}
	// A GPU takes nearly as long over the codes for one query as for a full pass, and does not decode meanwhile.
	if m.IsGPU() && p.stored.IsCoded && !p.settings.Deterministic {
		queue.Linger = 150 * time.Millisecond
	}
	return func(ctx context.Context, query string, top int) ([]vectors.Match, error) {
		if strings.TrimSpace(query) == "" {
			return nil, nil
		}
		return queue.Do(ctx, denseQuery{p.stored.Query(query), top})
	}, nil
}

func (p *rankingPlan) pass(ctx context.Context, e *model.Encoder, table *model.Vectors, queries []denseQuery) ([][]vectors.Match, error) {
	texts, byTop := make([]string, len(queries)), map[int][]int{}
	for i, query := range queries {
		texts[i] = query.text
		byTop[query.top] = append(byTop[query.top], i)
	}
	var encoded [][]float32
	for batch := range slices.Chunk(texts, p.sharedAtMost(len(texts))) {
		some, _, err := e.Encode(ctx, batch)
		if err != nil {
			return nil, err
		}
		encoded = append(encoded, some...)
	}
	// A shortlist grows with top, so only queries that ask for as many share a scan. Each then gets what it would alone.
	matches := make([][]vectors.Match, len(queries))
	for top, places := range byTop {
		var own [][]float32
		for _, place := range places {
			own = append(own, encoded[place])
		}
		found, err := table.Nearest(ctx, own, top)
		if err != nil {
			return nil, err
		}
		for i, place := range places {
			for _, neighbour := range found[i] {
				matches[place] = append(matches[place], vectors.Match(neighbour))
			}
		}
	}
	return matches, nil
}

func (p *rankingPlan) scorer(ctx context.Context, reranker *model.Encoder) ranking.Scorer {
	lasting := context.WithoutCancel(ctx)
	queue := &gather.Queue[[][2]string, []float32]{Most: p.sharedAtMost(rerankedAtOnce)}
	queue.Work = func(lists [][][2]string) (byList [][]float32, err error) {
		scores, err := reranker.Score(lasting, slices.Concat(lists...))
		if err != nil {
			return nil, err
		}
		for _, pairs := range lists {
			byList = append(byList, scores[:len(pairs)])
			scores = scores[len(pairs):]
		}
		return byList, nil
	}
	return func(ctx context.Context, query string, rows []int) ([]float32, error) {
		pairs := make([][2]string, len(rows))
		for i, row := range rows {
			d, err := p.index.Document(row)
			if err != nil {
				return nil, err
			}
			pairs[i] = [2]string{query, p.reranker.encoding.Layout.ForReranker(passage.Passage(d))}
		}
		return queue.Do(ctx, pairs)
	}
}

// rerankedAtOnce is enough queries to fill a GPU's batch.
const rerankedAtOnce = 16
