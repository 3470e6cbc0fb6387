package main

import (
	"context"
	"fmt"
	"os"
	"runtime"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/recipe"
	"github.com/forage/forage/train/rollout"
)

// measure adds what has been used since it was last called.
func (k *keeper) measure(m train.Metrics) {
	// A resumed run starts with nothing cached, and is to match this one.
	if k.model.Forget(); k.settings.Deterministic && k.helper != nil && k.helper.loaded != nil {
		k.helper.loaded.Forget()
	}
	for name, total := range k.used() {
		if k.ahead.step > k.step() {
			total -= k.ahead.used[name]
		}
		m[name], k.totals[name] = total-k.totals[name], total
	}
	if k.servers != nil {
		m["sampler/servers"] = float64(k.servers.Alive())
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

// used returns counts since the start, by the names of their metrics.
func (k *keeper) used() map[string]float64 {
	totals := map[string]float64{}
	if k.settings.Recipe != recipe.Supervised {
		prefilled, sampled := k.model.TokensComputed()
		totals["prefilled_tokens"], totals["sampled_tokens"] = float64(prefilled), float64(sampled)
	}
	if k.servers != nil {
		prompted, sampled := k.servers.TokensComputed()
		totals["sampler/prompt_tokens"], totals["sampler/sampled_tokens"] = float64(prompted), float64(sampled)
	}
	if server, canFail := k.searched.Searcher.(interface{ Failures() int64 }); canFail {
		totals["retriever/failures"] = float64(server.Failures())
	}
	return totals
}

// A collected is what the playing of one step has used.
type collected struct {
	step int
	used map[string]float64
}

// countAhead keeps a step that is played early out of the counts of the one before it.
func (k *keeper) countAhead() {
	collect := k.loop.Collect
	k.loop.Collect = func(ctx context.Context, step int) ([]rollout.Group, error) {
		before := k.used()
		groups, err := collect(ctx, step)
		k.ahead = collected{step, k.used()}
		for name := range before {
			k.ahead.used[name] -= before[name]
		}
		return groups, err
	}
}
