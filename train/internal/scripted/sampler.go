package scripted

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/forage/forage/model/lm"
)

// LogProb is the log-probability of every token that a Sampler samples.
const LogProb = -1

// A Cue is what a script may go by.
type Cue struct {
	Context string
	Turn    int // from 0
	Seed    lm.Seed
}

// A Sampler says what its script tells it to, and then End. Like a real one, it stops early
// at the token limit, or on the token that completes a stop string.
type Sampler struct {
	Script func(Cue) string
	Split  func(string) []int32 // Tokens, if nil

	mu       sync.Mutex
	Requests []lm.Request
	contexts [][]int32 // the distinct ones
}

// Says returns a sampler that takes these actions in turn, and then repeats the last.
func Says(actions ...string) *Sampler {
	return &Sampler{Script: func(c Cue) string { return actions[min(c.Turn, len(actions)-1)] }}
}

// Sample implements lm.Sampler.
func (s *Sampler) Sample(ctx context.Context, r lm.Request) (completions []lm.Completion, err error) {
	if r.MaxTokens < 1 {
		return nil, fmt.Errorf("asked for %d tokens", r.MaxTokens)
	}
	turn := s.record(r)
	split := s.Split
	if split == nil {
		split = Tokens
	}
	for i, seed := range r.Seeds {
		completions = append(completions, complete(r, split(s.Script(Cue{Text(r.Context), turn, seed}))))
		if r.Watch != nil {
			r.Watch(i, completions[i].Tokens)
		}
	}
	return completions, ctx.Err()
}

// record notes a request, and returns the number of earlier contexts that it extends.
func (s *Sampler) record(r lm.Request) (turn int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Requests = append(s.Requests, r)
	if !slices.ContainsFunc(s.contexts, func(c []int32) bool { return slices.Equal(c, r.Context) }) {
		s.contexts = append(s.contexts, r.Context)
	}
	for _, c := range s.contexts {
		if len(c) < len(r.Context) && slices.Equal(c, r.Context[:len(c)]) {
			turn++
		}
	}
	return turn
}

func complete(r lm.Request, script []int32) (c lm.Completion) {
	for script = append(script, End); c.Finish == ""; script = script[1:] {
		c.Tokens = append(c.Tokens, script[0])
		c.LogProbs = append(c.LogProbs, LogProb)
		switch text := Text(c.Tokens); {
		case script[0] == End:
			c.Finish = lm.EndToken
		case slices.ContainsFunc(r.Stop, func(stop string) bool { return strings.Contains(text, stop) }):
			c.Finish = lm.StopString
		case len(c.Tokens) == r.MaxTokens:
			c.Finish = lm.TokenLimit
		}
	}
	return c
}
