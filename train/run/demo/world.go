package demo

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/internal/world"
)

// makeWorld writes the files that the demo starts from.
func (d Demo) makeWorld(ctx context.Context, dir string, p plan) error {
	warm := p.warm
	w := world.New(lm.Seed(warm.Seed))
	if err := makeIndex(ctx, filepath.Join(dir, "corpus.jsonl"), filepath.Join(dir, "index"), w.Passages); err != nil {
		return err
	}
	if err := records.Write(filepath.Join(dir, "test.jsonl"), w.HeldOut()); err != nil {
		return err
	}
	count := warm.Steps * warm.Questions
	var words []string
	if warm.Episode.Kind == rollout.Native {
		words = world.ToolWords
	}
	if p.reinforced.Needs().SelfPlay {
		demonstrations := slices.Concat(w.Demonstrations(count/2), w.Proposals(count-count/2, p.reinforced.SelfPlay.MinChain > 0))
		return d.makeSelfPlayStart(ctx, dir, w, demonstrations, warm.Seed, words)
	}
	if err := records.Write(filepath.Join(dir, "train.jsonl"), w.Training()); err != nil {
		return err
	}
	if err := records.Write(filepath.Join(dir, "demonstrations.jsonl"), w.Demonstrations(count)); err != nil {
		return err
	}
	return d.makeModel(filepath.Join(dir, "start"), warm.Seed, words)
}

// makeSelfPlayStart is for a policy that is also taught to propose, and that gets an index without the held-out part.
func (d Demo) makeSelfPlayStart(
	ctx context.Context, dir string, w *world.World, demonstrations []rollout.Demonstration, seed uint64, words []string,
) error {
	if err := makeIndex(ctx, filepath.Join(dir, "seen.jsonl"), filepath.Join(dir, "seen-index"), w.SeenPassages()); err != nil {
		return err
	}
	if err := records.Write(filepath.Join(dir, "demonstrations.jsonl"), demonstrations); err != nil {
		return err
	}
	return d.makeModel(filepath.Join(dir, "start"), seed, slices.Concat(world.ProposerWords, words))
}

func makeIndex(ctx context.Context, corpus, index string, passages []search.Document) error {
	if err := records.Write(corpus, passages); err != nil {
		return err
	}
	_, err := bm25.Build(ctx, index, search.ReadCorpus(search.CorpusOptions{}, corpus), bm25.BuildOptions{})
	return err
}

func (d Demo) makeModel(dir string, seed uint64, words []string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := world.DescribeModel(dir, d.Architecture, words...); err != nil {
		return err
	}
	return model.Initialize(dir, lm.Seed(seed))
}
