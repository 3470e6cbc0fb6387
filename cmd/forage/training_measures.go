package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/forage/forage/internal/rundir"
	"github.com/forage/forage/model/lm"
	"github.com/forage/forage/train"
	"github.com/forage/forage/train/eval"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// measure adds what has been used since it was last called.
func (k *keeper) measure(m train.Metrics) {
	// A resumed run starts with nothing cached, and is to match this one.
	if k.model.Forget(); k.settings.Deterministic && k.helper != nil && k.helper.loaded != nil {
		k.helper.loaded.Forget()
	}
	count := func(name string, total int64) {
		m[name], k.totals[name] = float64(total)-k.totals[name], float64(total)
	}
	if prefilled, sampled := k.model.TokensComputed(); k.settings.Recipe != recipe.Supervised {
		count("prefilled_tokens", prefilled)
		count("sampled_tokens", sampled)
	}
	if k.servers != nil {
		prompted, sampled := k.servers.TokensComputed()
		count("sampler/prompt_tokens", prompted)
		count("sampler/sampled_tokens", sampled)
		m["sampler/servers"] = float64(k.servers.Alive())
	}
	if server, canFail := k.searched.Searcher.(interface{ Failures() int64 }); canFail {
		count("retriever/failures", server.Failures())
	}
	if k.searched.showsSnippets() {
		delete(m, "recall")
	}
	m["memory/device_bytes"], m["goroutines"] = float64(k.device.PeakBytes()), float64(runtime.NumGoroutine())
	var size, resident int
	text, _ := os.ReadFile("/proc/self/statm") // without which the metric is absent
	if _, err := fmt.Sscan(string(text), &size, &resident); err == nil {
		m["memory/host_bytes"] = float64(resident * os.Getpagesize())
	}
}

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

// checkSpace makes sure that the disk holds the checkpoints that will exist at once: the last few, the best, and the one being written.
func (t *training) checkSpace(dir string, done, existing int) error {
	s, nearest := t.settings, dir
	var disk syscall.Statfs_t
	for syscall.Statfs(nearest, &disk) != nil && nearest != filepath.Dir(nearest) {
		nearest = filepath.Dir(nearest)
	}
	every := s.Save.Every
	if t.heldOut != nil && s.Eval.Every > 0 {
		every = min(every, s.Eval.Every)
	}
	const forLogs = 16 << 20
	count := max(min((s.Steps-1)/every-done/every+1, min(s.Save.Keep, s.Steps)+2-existing), 1)
	needed, free := float64(count)*float64(t.plan.SavedBytes)+forLogs, float64(disk.Bavail)*float64(disk.Bsize)
	if disk.Blocks > 0 && needed > free { // some network file systems give no size
		return fmt.Errorf("%s has %s of free space, and needs %s for %d more checkpoints of %s: free some, or lower save.keep, or use LoRA",
			dir, humanize.IBytes(uint64(free)), humanize.IBytes(uint64(needed)), count, humanize.IBytes(uint64(t.plan.SavedBytes)))
	}
	return nil
}
