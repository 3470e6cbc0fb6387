package engine

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

const (
	// patience is how long the device may stand idle while searching episodes hold the pages that other rows need.
	patience = 250 * time.Millisecond
	// A round with free slots waits a little for callers that are on their way, since it costs little more with them.
	// That is a share of the last round's time, up to a limit.
	graceShare, longestGrace = 20, 10 * time.Millisecond
	// The end of an episode sends no signal, so the engine looks again this often while it has rows that it cannot start.
	pollInterval = 100 * time.Microsecond
)

// run is the engine's goroutine.
func (e *Engine) run() {
	defer close(e.stopped)
	isIdle, grace := true, longestGrace
	for {
		arrived, isOpen := e.receive(isIdle, grace)
		if !isOpen {
			return
		}
		start := time.Now()
		e.round.Lock()
		e.scheduler.add(arrived)
		if e.failure == nil {
			e.failure = e.advance()
		}
		if e.failure != nil {
			e.abandon(func(*row) bool { return true })
		}
		e.unfinished = slices.Concat(e.scheduler.running, e.scheduler.waiting)
		isIdle = len(e.scheduler.running) == 0 && len(e.finished) == 0 || len(e.unfinished) == 0
		e.deliver()
		e.round.Unlock()
		grace = min(time.Since(start)/graceShare, longestGrace)
	}
}

// deliver wakes the round's callers. All count as running before any runs, or their group
// could seem to be waiting in between, and another engine start early.
func (e *Engine) deliver() {
	for _, j := range e.finished {
		turns.leave(j.callers, e.rank)
	}
	for _, j := range e.finished {
		j.result <- e.failure
	}
	e.finished = nil
}

// receive returns the rows that have arrived, when it is time for a round. If the engine is idle it first
// waits for something to change.
func (e *Engine) receive(isIdle bool, grace time.Duration) (arrived []*row, isOpen bool) {
	var firstChance time.Time
	for mustWait := isIdle; ; mustWait = false {
		if !mustWait && firstChance.IsZero() {
			firstChance = time.Now()
		}
		if !mustWait && len(e.arrivals) == 0 && !e.isEarly(arrived, time.Since(firstChance) < grace) {
			break
		}
		var retry <-chan time.Time
		if len(e.unfinished)+len(arrived) > 0 {
			retry = time.After(pollInterval)
		}
		select {
		case j, open := <-e.arrivals:
			if !open {
				return nil, false
			}
			arrived = append(arrived, j.rows()...)
			turns.join(j.callers, e.rank)
		case <-retry:
		}
	}
	if e.options.Deterministic {
		slices.SortStableFunc(arrived, bySeed)
	}
	return arrived, true
}

// bySeed orders rows by what they ask for, which does not depend on when they came.
func bySeed(a, b *row) int {
	if order := cmp.Compare(a.job.Seeds[0], b.job.Seeds[0]); order != 0 {
		return order
	}
	if order := slices.Compare(a.tokens, b.tokens); order != 0 {
		return order
	}
	return cmp.Compare(a.job.under, b.job.under)
}

// isEarly reports whether the round should wait for requests that are yet to come.
func (e *Engine) isEarly(arrived []*row, hasGrace bool) bool {
	expectsMore := func(r *row) bool { return !r.job.callers.AllWaiting() }
	if e.options.Deterministic {
		expectsMore = func(r *row) bool { return !turns.isDue(r.job.callers, e.rank) }
	} else if !hasGrace || len(e.unfinished)+len(arrived) >= e.options.Slots {
		return false
	}
	return slices.ContainsFunc(arrived, expectsMore) || slices.ContainsFunc(e.unfinished, expectsMore)
}

func (e *Engine) advance() (err error) {
	defer device.Catch(&err)
	e.abandon(func(r *row) bool { return isClosed(r.job.cancelled) })

	// By the time of a deterministic round, whoever is coming back has come.
	work := e.scheduler.plan(e.options.Deterministic || time.Since(e.lastBusy) >= patience)
	if len(e.scheduler.running) == 0 {
		return nil
	}
	prefilled := e.runner.prepare(work)
	e.prefilled.Add(int64(prefilled))
	e.decode(lm.Policy)
	e.decode(lm.Reference)
	e.lastBusy = time.Now()
	return nil
}

func (e *Engine) decode(under lm.Weights) {
	var rows []*row
	var batch []decoding
	for _, r := range e.scheduler.running {
		if r.job.under != under {
			continue
		}
		last := len(r.tokens) - 1
		rows = append(rows, r)
		batch = append(batch, decoding{
			table: r.sequence.Table(), slot: r.sequence.Slot(), token: r.tokens[last], position: last, stopState: r.stopState,
			budget: e.scheduler.budget(r), temperature: r.job.Temperature, seed: r.job.Seeds[r.index],
		})
	}
	if len(rows) == 0 {
		return
	}
	w := e.runner.weights[under]
	for i, sampled := range e.runner.decode(w, batch, e.stops) {
		// What the device picks among NaNs is arbitrary, and need not be a token.
		isNaN := func(x float32) bool { return math.IsNaN(float64(x)) }
		if len(sampled.Tokens) == 0 || slices.ContainsFunc(sampled.LogProbs, isNaN) || w.CheckTokens(sampled.Tokens) != nil {
			panic(transformer.ErrNotFinite)
		}
		e.decoded.Add(int64(len(sampled.Tokens)))
		e.extend(rows[i], sampled)
	}
}

// extend records what a row sampled, and ends the row if that stopped it.
func (e *Engine) extend(r *row, sampled lm.Completion) {
	c := &r.job.completions[r.index]
	c.Tokens = append(c.Tokens, sampled.Tokens...)
	c.LogProbs = append(c.LogProbs, sampled.LogProbs...)
	c.Entropies = append(c.Entropies, sampled.Entropies...)
	e.scheduler.extend(r, sampled.Tokens)
	if r.job.Watch != nil {
		r.job.Watch(r.index, sampled.Tokens)
	}
	r.stopState = e.stops.follow(r.stopState, sampled.Tokens)
	switch {
	case r.stopState == endedByToken:
		c.Finish = lm.EndToken
	case r.stopState == endedByString:
		c.Finish = lm.StopString
	case len(c.Tokens) == r.job.MaxTokens:
		c.Finish = lm.TokenLimit
	default:
		return
	}
	e.scheduler.finish(r)
	e.countFinished(r)
}

func (e *Engine) countFinished(r *row) {
	r.job.unfinished--
	if r.job.unfinished == 0 {
		e.finished = append(e.finished, r.job)
	}
}

func (e *Engine) abandon(isUnwanted func(*row) bool) {
	for _, r := range e.scheduler.abandon(isUnwanted) {
		e.countFinished(r)
	}
}
