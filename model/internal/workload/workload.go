// Package workload has episodes with the lengths of those in Search-R1's paper, for counts and for timings.
package workload

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/forage/forage/model/lm"
)

// The sizes of the paper's step.
const (
	Questions, Samples, Prompt = 512, 5, 150
	Context, MiniBatches       = 5120, 10
)

// Episode returns one of a step's episodes: one to four searches of three passages each. Its targets are its actions.
// Every length is divided by shrink.
func Episode(number, shrink int) (s lm.Sequence) {
	random := rand.New(rand.NewPCG(1, uint64(number)))
	searches, _ := slices.BinarySearch([]int{0, 10, 30, 65, 100}, 1+random.IntN(100)) // by their percentiles
	s.Tokens = Text(uint64(number/Samples), Prompt/shrink)
	for turn := range searches + 1 {
		length := min(max(int(math.Exp(4.54+0.6*random.NormFloat64())), 8), 500)
		for _, token := range Text(random.Uint64(), max(length/shrink, 1)) {
			s.Targets = append(s.Targets, lm.Target{Position: len(s.Tokens), Weight: 1e-3, Advantage: float32(number%Samples) - 2})
			s.Tokens = append(s.Tokens, token)
		}
		if turn < searches {
			s.Tokens = append(s.Tokens, Text(random.Uint64(), (440+random.IntN(61))/shrink)...)
		}
	}
	return s
}

// Text returns tokens that are the same for a seed, and in any vocabulary.
func Text(seed uint64, length int) []int32 {
	random := rand.New(rand.NewPCG(seed, 0))
	tokens := make([]int32, length)
	for i := range tokens {
		tokens[i] = 3 + random.Int32N(256)
	}
	return tokens
}

// Play returns an episode with samples of the same lengths in place of its actions. The sampler must have no end token.
func Play(ctx context.Context, sampler lm.Sampler, episode lm.Sequence, seed lm.Seed) (lm.Sequence, error) {
	over := make(chan struct{})
	defer close(over)
	episode.Tokens = slices.Clone(episode.Tokens)
	for targets := episode.Targets; len(targets) > 0; {
		start, length := FirstTurn(targets)
		request := lm.Request{Context: episode.Tokens[:start], Seeds: []lm.Seed{seed}, MaxTokens: length, Temperature: 1, KeepUntil: over}
		sampled, err := sampler.Sample(ctx, request)
		if err != nil {
			return episode, err
		}
		copy(episode.Tokens[start:], sampled[0].Tokens)
		targets = targets[length:]
	}
	return episode, nil
}

// FirstTurn returns where the first run of consecutive targets starts, and its length.
func FirstTurn(targets []lm.Target) (start, length int) {
	start = targets[0].Position
	for length < len(targets) && targets[length].Position == start+length {
		length++
	}
	return start, length
}
