package engine

import (
	"slices"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/state"
	"github.com/forage/forage/model/internal/workload"
	"github.com/forage/forage/model/lm"
)

// Work is what an engine computes, padding included.
type Work struct {
	Prefills map[int]int // by their tokens
	Steps    map[int]int // of decoding, by their rows
	Rounds   int

	// These are for one layer and one head.
	PrefillPairs int64 // of a query and a key
	KeysRead     int64 // in decoding
}

// Count takes episodes through the scheduler, with no device. Each run of consecutive targets is one turn, and searches take no time.
// A wave of episodes starts when the one before has ended.
func Count(o Options, isGPU bool, waves [][]lm.Sequence) Work {
	c := counter{Sizes: o.Sizes(isGPU), options: o, players: map[*job]player{}, work: Work{Prefills: map[int]int{}, Steps: map[int]int{}}}
	c.scheduler = newScheduler(o.Slots, o.DecodeChunk, c.Sizes)
	for _, wave := range waves {
		for _, episode := range wave {
			c.nextTurn(player{episode, make(chan struct{})})
		}
		for len(c.players) > 0 {
			c.countPrefill(c.scheduler.plan(true))
			c.countDecode()
		}
	}
	return c.work
}

type counter struct {
	Sizes
	options   Options
	scheduler *scheduler
	players   map[*job]player
	work      Work
}

// A player is an episode, with the targets of the turns that it has not yet begun.
type player struct {
	lm.Sequence
	over chan struct{}
}

func (c *counter) nextTurn(p player) {
	if len(p.Targets) == 0 {
		close(p.over)
		return
	}
	start, length := workload.FirstTurn(p.Targets)
	p.Targets = p.Targets[length:]
	j := &job{Request: lm.Request{Context: p.Tokens[:start], Seeds: []lm.Seed{0}, MaxTokens: length, KeepUntil: p.over}}
	c.players[j] = p
	c.scheduler.add(j.rows())
}

func (c *counter) countPrefill(work state.Work) {
	var pieces []piece
	for _, f := range work.Fills {
		pieces = append(pieces, c.cut(f)...)
	}
	for _, p := range pieces {
		c.work.PrefillPairs += int64(c.Piece * (p.start + c.Piece))
	}
	buckets := c.pieceBuckets()
	for batch := range device.Chunks(buckets, pieces) {
		c.work.Prefills[buckets.Fit(len(batch))*c.Piece]++
	}
}

func (c *counter) countDecode() {
	rows := slices.Clone(c.scheduler.running)
	steps := 0
	for _, r := range rows {
		p, count := c.players[r.job], c.scheduler.budget(r)
		steps = max(steps, count)
		c.work.KeysRead += int64(count * (len(r.tokens) + count/2))
		c.scheduler.extend(r, p.Tokens[len(r.tokens):][:count])
		if c.scheduler.budget(r) == 0 {
			c.scheduler.finish(r)
			delete(c.players, r.job)
			c.nextTurn(p)
		}
	}
	c.work.Rounds++
	c.work.Steps[c.options.rowBuckets().Fit(len(rows))] += steps
}
