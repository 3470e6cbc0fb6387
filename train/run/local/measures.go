package local

import (
	"context"
	"fmt"
	"os"
	"runtime"

	"github.com/forage/forage/train"
	"github.com/forage/forage/train/rollout"
)

// work counts what the samplers and the retriever have done.
type work struct {
	prefilled, sampled            int64 // tokens, on this machine
	serverPrompted, serverSampled int64
	failedSearches                int64
}

func (w work) since(before work) work {
	return work{
		prefilled:      w.prefilled - before.prefilled,
		sampled:        w.sampled - before.sampled,
		serverPrompted: w.serverPrompted - before.serverPrompted,
		serverSampled:  w.serverSampled - before.serverSampled,
		failedSearches: w.failedSearches - before.failedSearches,
	}
}

// A fallibleSearcher is a retriever's server, or the web.
type fallibleSearcher interface{ Failures() int64 }

func (l *loaded) workSoFar() (w work) {
	w.prefilled, w.sampled = l.policy.TokensComputed()
	if l.servers != nil {
		w.serverPrompted, w.serverSampled = l.servers.TokensComputed()
	}
	if searcher, canFail := l.data.corpus.Searcher.(fallibleSearcher); canFail {
		w.failedSearches = searcher.Failures()
	}
	return w
}

// counting makes a recipe report the work that went into collecting each step.
func (l *loaded) counting(r train.Recipe) train.Recipe {
	if l.settings.Needs().Demonstrations {
		return r
	}
	var collecting work
	counted := r
	counted.Collect = func(ctx context.Context, step int) ([]rollout.Group, error) {
		before := l.workSoFar()
		groups, err := r.Collect(ctx, step)
		collecting = l.workSoFar().since(before)
		return groups, err
	}
	counted.Report = func(step *train.Step) {
		r.Report(step)
		l.reportWork(step, collecting)
	}
	return counted
}

func (l *loaded) reportWork(step *train.Step, w work) {
	step.SampledTokens = w.sampled + w.serverSampled
	step.Metrics["prefilled_tokens"] = float64(w.prefilled)
	step.Metrics["sampled_tokens"] = float64(w.sampled)
	if l.servers != nil {
		step.Metrics["sampler/prompt_tokens"] = float64(w.serverPrompted)
		step.Metrics["sampler/sampled_tokens"] = float64(w.serverSampled)
	}
	if _, canFail := l.data.corpus.Searcher.(fallibleSearcher); canFail {
		step.Metrics["retriever/failures"] = float64(w.failedSearches)
	}
	if l.data.corpus.showsSnippets() { // which are never gold documents
		delete(step.Metrics, "recall")
	}
}

// measure adds the state of the machine.
func (l *loaded) measure(metrics train.Metrics) {
	if l.servers != nil {
		metrics["sampler/servers"] = float64(l.servers.Alive())
	}
	metrics["memory/device_bytes"] = float64(l.machine.main.device.PeakBytes())
	metrics["goroutines"] = float64(runtime.NumGoroutine())
	var size, resident int
	text, _ := os.ReadFile("/proc/self/statm") // without which the metric is absent
	if _, err := fmt.Sscan(string(text), &size, &resident); err == nil {
		metrics["memory/host_bytes"] = float64(resident * os.Getpagesize())
	}
}
