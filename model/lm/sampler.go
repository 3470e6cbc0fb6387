// Package lm holds the contracts between a language model and the code that trains
// it. It is pure Go, so that code can be tested with no device.
package lm

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
)

// A Sampler continues token sequences. Sample blocks, is safe for concurrent use,
// and returns one completion for each of the request's seeds, from one prefill.
type Sampler interface {
	Sample(ctx context.Context, r Request) ([]Completion, error)
}

// A Request asks for continuations of one context.
type Request struct {
	Context []int32
	// Seeds has one entry for each completion wanted. The noise behind a token depends
	// on the seed and the token's position, and on nothing else.
	Seeds       []Seed
	MaxTokens   int
	Temperature float64 // 0 picks the likeliest token
	// Stop ends a completion on the token that completes one of these strings.
	// The model's end tokens always do.
	Stop []string
	// Tree, unless it is 0, is the same for requests whose contexts grow from one prompt. A sampler
	// with several devices or servers keeps them on one, so that they share its cache.
	Tree Seed
	// KeepUntil, if set, says that a longer context will follow. The sampler keeps this
	// one cached, where it can, until the channel is closed.
	KeepUntil <-chan struct{}
	// Watch, if set, is given each completion's tokens as they come. It must not block.
	Watch func(completion int, tokens []int32)
}

// A Completion is what was sampled, the stopping token included.
type Completion struct {
	Tokens   []int32
	LogProbs []float32 // at the request's temperature, or at 1 if that was 0
	Finish   Finish
	// Entropies, if the sampler was made to give them, are those of the distributions that the LogProbs are from.
	Entropies []float32
}

// Finish says why sampling stopped.
type Finish string

// The ways in which sampling stops.
const (
	StopString Finish = "stop_string"
	EndToken   Finish = "end_token"
	TokenLimit Finish = "token_limit"
)

// A Seed names a stream of random numbers.
type Seed uint64

// Derive returns the independent seed that the labels name under s.
func (s Seed) Derive(labels ...any) Seed {
	name := fmt.Appendf(nil, "%d", uint64(s))
	for _, label := range labels {
		name = fmt.Appendf(name, "\x00%v", label)
	}
	sum := sha256.Sum256(name)
	return Seed(binary.LittleEndian.Uint64(sum[:]))
}
