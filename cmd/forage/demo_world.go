package main

import (
	"context"
	"errors"
	"os"
	"slices"

	"github.com/forage/forage/internal/records"
	"github.com/forage/forage/model"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/search"
	"github.com/forage/forage/search/bm25"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
	"github.com/forage/forage/train/run/internal/world"
	"github.com/forage/forage/train/synth"
)

// makeWorld writes the files that the demo starts from. A policy that plays against itself
// is also taught to propose, and gets an index without the held-out half.
func makeWorld(ctx context.Context, dir string, warm recipe.Settings, isSelfPlay bool) error {
	path := demo{dir: dir}.path
	w, count := world.New(lm.Seed(warm.Seed)), warm.Steps*warm.Questions
	index := func(corpus, out string, passages []search.Document) error {
		err := records.Write(path(corpus), passages)
		if err == nil {
			_, err = bm25.Build(ctx, path(out), search.ReadCorpus(search.CorpusOptions{}, path(corpus)), bm25.BuildOptions{})
		}
		return err
	}
	err := errors.Join(index("corpus.jsonl", "index", w.Passages), records.Write(path("test.jsonl"), w.HeldOut()))
	if isSelfPlay {
		return errors.Join(err,
			index("seen.jsonl", "seen-index", w.SeenPassages()),
			records.Write(path("demonstrations.jsonl"), slices.Concat(w.Demonstrations(count/2), w.Proposals(count-count/2))),
			makeModel(path("start"), warm.Seed, world.ProposerWords...))
	}
	return errors.Join(err,
		records.Write(path("train.jsonl"), w.Training()),
		records.Write(path("demonstrations.jsonl"), w.Demonstrations(count)),
		makeModel(path("start"), warm.Seed))
}

func makeModel(dir string, seed uint64, words ...string) error {
	return errors.Join(os.Mkdir(dir, 0o755), world.DescribeModel(dir, words...), model.Initialize(dir, lm.Seed(seed)))
}

// tuneSimulator does what synth simulator and sft would, with the warm start as the policy.
func (d demo) tuneSimulator(reinforced, tuning recipe.Settings) error {
	defer d.unwind(len(d.cleanups))
	files, err := readQuestions(d.ctx, reinforced.Data)
	if err != nil {
		return err
	}
	searched, err := d.openCorpus(reinforced, d.path("index"), nil)
	if err != nil {
		return err
	}
	env, err := d.loadAgent(&reinforced, searched)
	if err != nil {
		return err
	}
	p := synth.Pipeline{Settings: reinforced.Synth, Seed: lm.Seed(reinforced.Seed), Label: demoJudge}
	y, err := p.Searches(d.ctx, rollout.Tasks(files...), synth.Policy{Env: env}, world.New(p.Seed).Judge(), reinforced.Simulator)
	if err != nil {
		return err
	}
	note("%s", describeStages(y.Stages)[1:])
	tuning.Model, tuning.Data = d.path("simulator-start"), []string{d.path("searches.jsonl")}
	if err := errors.Join(records.Write(tuning.Data[0], y.Kept), makeModel(tuning.Model, tuning.Seed, world.SimulatorWords...)); err != nil {
		return err
	}
	_, err = d.startRun(tuning, d.path("simulator"), 100)
	return err
}
