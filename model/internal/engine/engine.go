// Package engine samples from a model with continuous batching.
//
// One goroutine owns a paged cache. In each round the scheduler starts waiting rows, the runner fills in
// their contexts, and it decodes a few tokens for every running row: those under the policy's weights,
// then those under the reference's.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/lockstep"
	"github.com/forage/forage/model/internal/state"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Options sets the shapes of the engine's programs.
type Options struct {
	Slots       int // rows decoded at once
	CacheTokens int // never less than the context; 0 is a whole context for each slot
	Context     int // the longest row
	DecodeChunk int // tokens decoded between visits to the queue
	// Deterministic holds each round back until every caller in a lockstep.Group is waiting, and admits rows
	// by seed. Rounding depends on a batch's shape and order, which then do not depend on timing.
	Deterministic bool
	Kernels       device.Kernels
	IsRecurrent   bool // some layer keeps a state for each sequence
	Entropies     bool // come with the completions
}

// An Engine samples under a policy and its reference, with one cache.
type Engine struct {
	options Options
	rank    int64
	stops   *stopTable
	runner  *runner

	arrivals  chan *job
	stopped   chan struct{}
	round     sync.Mutex // held while the goroutine uses the runner and the scheduler
	scheduler *scheduler

	// These are the goroutine's own.
	unfinished []*row // after the last round
	finished   []*job // in this round
	lastBusy   time.Time
	failure    error // once the device has failed, the cache cannot be trusted

	prefilled, decoded atomic.Int64
}

// A job is a request on its way through the engine.
type job struct {
	lm.Request
	under       lm.Weights
	cancelled   <-chan struct{}
	callers     *lockstep.Group
	stopState   int8
	completions []lm.Completion
	unfinished  int
	result      chan error
}

// A row is one completion of a job.
type row struct {
	job       *job
	index     int
	tokens    []int32 // the context, then what has been sampled
	stopState int8

	// These are the scheduler's.
	rank     rank
	episode  *episode
	sequence *state.Sequence // while it runs
}

func (j *job) rows() (rows []*row) {
	for i := range j.Seeds {
		rows = append(rows, &row{job: j, index: i, tokens: slices.Clip(j.Context), stopState: j.stopState})
	}
	return rows
}

// New starts an engine. The reference may be nil. The cache is allocated on first use.
func New(d *device.Device, policy, reference *transformer.Weights, vocabulary Vocabulary, o Options) *Engine {
	e := &Engine{
		options: o, rank: ranks.Add(1), stops: newStopTable(vocabulary, policy.Tokens), runner: newRunner(d, policy, reference, o),
		arrivals: make(chan *job, 1024), stopped: make(chan struct{}),
	}
	e.forget()
	go e.run()
	return e
}

func (e *Engine) forget() {
	e.scheduler = newScheduler(e.options.Slots, e.options.DecodeChunk, e.runner.Sizes)
}

// Close stops the engine and frees its cache. Call it once, with no Sample in progress.
func (e *Engine) Close() {
	close(e.arrivals)
	<-e.stopped
	e.runner.release()
	device.Free(e.runner.stopTable)
}

// Forget drops every cached prefix, as is needed once the policy has changed. The reference's
// go too, or a resumed run would round differently. No Sample may be in progress.
func (e *Engine) Forget() {
	e.round.Lock()
	defer e.round.Unlock()
	e.forget()
}

// Release is Forget that also gives the cache's memory back, until the next Sample.
func (e *Engine) Release() {
	e.round.Lock()
	defer e.round.Unlock()
	e.forget()
	e.runner.release()
}

// SetAside is Release that returns the function which allocates the cache again, if there was one.
// That panics as package device does.
func (e *Engine) SetAside() (restore func()) {
	e.round.Lock()
	hadCache := e.runner.state != nil
	e.round.Unlock()
	e.Release()
	return func() {
		e.round.Lock()
		defer e.round.Unlock()
		if hadCache {
			e.runner.allocate()
		}
	}
}

// WarmUp allocates the cache and compiles every program for these weights.
// It panics as package device does.
func (e *Engine) WarmUp(under lm.Weights) {
	e.round.Lock()
	defer e.round.Unlock()
	e.runner.warmUp(under, e.stops)
}

// Tokens returns how many tokens have been prefilled and how many sampled.
func (e *Engine) Tokens() (prefilled, decoded int64) { return e.prefilled.Load(), e.decoded.Load() }

// Sample is lm.Sampler's, under the given weights.
func (e *Engine) Sample(ctx context.Context, r lm.Request, under lm.Weights) ([]lm.Completion, error) {
	switch {
	case len(r.Context) == 0 || len(r.Seeds) == 0 || r.MaxTokens < 1 || !(r.Temperature >= 0):
		return nil, errors.New("a request needs a context, a seed, MaxTokens of at least 1 and a temperature that is not negative")
	case len(r.Context)+r.MaxTokens > e.options.Context:
		return nil, fmt.Errorf("a prompt of %d tokens and up to %d new ones do not fit the context of %d",
			len(r.Context), r.MaxTokens, e.options.Context)
	}
	stopState, err := e.stops.start(r.Stop)
	if err = errors.Join(err, e.runner.weights[under].CheckTokens(r.Context), ctx.Err()); err != nil {
		return nil, err
	}
	j := &job{
		Request: r, under: under, cancelled: ctx.Done(), callers: lockstep.Of(ctx), stopState: stopState,
		completions: make([]lm.Completion, len(r.Seeds)), unfinished: len(r.Seeds), result: make(chan error, 1),
	}
	e.arrivals <- j
	// Waiting for the engine even after a cancellation means that no row outlives its call.
	if err := <-j.result; err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return j.completions, nil
}
