package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// heldOut is what a run is evaluated on as it trains.
type heldOut struct {
	tasks    []*rollout.Task
	searched corpus
}

func (t *training) readHeldOut() (err error) {
	s := &t.settings
	if len(s.Eval.Data) == 0 {
		return nil
	}
	paths, pinned, err := fetch(t.ctx, s.Eval.Data...)
	if err != nil {
		return err
	}
	files, err := readQuestions(t.ctx, pinned)
	if err != nil {
		return err
	}
	for _, file := range files {
		file.Questions = file.Questions[:min(len(file.Questions), cmp.Or(s.Eval.Limit, math.MaxInt))]
	}
	h := &heldOut{rollout.Tasks(files...), t.searched}
	if s.Eval.Index != "" || s.Index == "" {
		if h.searched, err = t.openCorpus(*s, s.Eval.Index, files); err != nil {
			return err
		}
	}
	note("Held out: %d questions, searching %s", len(h.tasks), h.searched)
	env := *t.env
	env.Searcher = h.searched.Searcher
	for _, task := range h.tasks {
		if _, err := env.Root(t.ctx, task, 0); err != nil {
			return err
		}
	}
	t.heldOut = h
	t.manifest.HeldOut, s.Eval.Data, err = describeFiles(paths, pinned)
	t.manifest.HeldOut = append(t.manifest.HeldOut, rundir.Input{Name: h.searched.name, SHA256: h.searched.identity, Documents: h.searched.documents})
	return err
}

func (h *heldOut) score(ctx context.Context, env rollout.Env, s recipe.Settings, m train.Metrics) error {
	env.Searcher = h.searched.Searcher
	r, err := eval.Job{Settings: s.Eval, Mode: eval.Agent, Seed: lm.Seed(s.Seed)}.Run(ctx, &env, h.tasks)
	if err != nil {
		return fmt.Errorf("evaluating: %w", err)
	}
	maps.Copy(m, train.Metrics{"eval/em": r.EM, "eval/f1": r.F1, "eval/searches": r.Searches, "eval/format_rate": r.FormatRate})
	if r.Recall != nil {
		m["eval/recall"] = *r.Recall
	}
	for set, share := range r.BySource {
		m["eval/em/"+set] = share.EM
	}
	return nil
}
