package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/forage/forage/model/lm"
)

// widestGap lies between what bfloat16 does to a token's log-probability on average, and what tuning does.
const widestGap = 0.15

// Verify checks that every server continues a prompt with the probabilities of a learner's
// policy. Of the request, only the context, the token limit and the temperature are read.
func (s *Sampler) Verify(ctx context.Context, learner lm.Learner, r lm.Request) error {
	s.publishing.RLock()
	defer s.publishing.RUnlock()
	return errors.Join(s.onEach(func(one *server) error {
		if r.Temperature != 1 {
			if err := one.checkTemperature(ctx, r.Context); err != nil {
				return err
			}
		}
		return one.compare(ctx, learner, lm.Request{Context: r.Context, MaxTokens: r.MaxTokens, Temperature: r.Temperature})
	})...)
}

// checkTemperature looks for a token whose log-probability is the same whatever the temperature.
func (s *server) checkTemperature(ctx context.Context, prompt []int32) error {
	// So cold a temperature should make the likeliest token all but sure.
	cold, err := s.sample(ctx, lm.Request{Context: prompt, MaxTokens: 1, Temperature: 0.05}, 0)
	greedy, errGreedy := s.sample(ctx, lm.Request{Context: prompt, MaxTokens: 1}, 0)
	if err := cmp.Or(err, errGreedy); err != nil {
		return err
	}
	if raw := greedy.LogProbs[0]; raw < -1e-3 && cold.Tokens[0] == greedy.Tokens[0] && math.Abs(float64(cold.LogProbs[0]/raw)-1) < 0.1 {
		return fmt.Errorf("%s gives log-probabilities from before the temperature: start vLLM with --logprobs-mode processed_logprobs, or set temperature=1", s.URL)
	}
	return nil
}

func (s *server) compare(ctx context.Context, learner lm.Learner, r lm.Request) error {
	var batch []lm.Sequence
	var theirs []float32
	for seed := range lm.Seed(4) {
		c, err := s.sample(ctx, r, seed)
		if err != nil {
			return err
		}
		sequence := lm.Sequence{Tokens: slices.Concat(r.Context, c.Tokens)}
		for i := range c.Tokens {
			sequence.Targets = append(sequence.Targets, lm.Target{Position: len(r.Context) + i})
		}
		batch, theirs = append(batch, sequence), append(theirs, c.LogProbs...)
	}
	ours, err := learner.Score(ctx, batch, lm.Policy, r.Temperature)
	gap := 0.0
	for i, logProb := range slices.Concat(ours...) {
		gap += math.Abs(float64(logProb-theirs[i])) / float64(len(theirs))
	}
	if err == nil && !(gap <= widestGap) {
		return fmt.Errorf("%s does not hold the model that is being trained: a token's log-probability under its %q is off by %.2f on average. Serve the same weights, unquantised; forage export writes a run's", s.URL, s.Brief(s.base), gap)
	}
	return err
}
