package remote

import (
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
// A lost server is checked so again before it is taken back.
func (s *Sampler) Verify(ctx context.Context, learner lm.Learner, r lm.Request) error {
	s.publishing.Lock()
	defer s.publishing.Unlock()
	s.verify = func(ctx context.Context, one *server) error {
		return one.compare(ctx, learner, lm.Request{Context: r.Context, MaxTokens: r.MaxTokens, Temperature: r.Temperature})
	}
	return errors.Join(s.onEach(func(_ int, one *server) error { return s.verify(ctx, one) })...)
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
		batch = append(batch, sequence)
		theirs = append(theirs, c.LogProbs...)
	}
	gapAt := func(temperature float64) (gap float64, err error) {
		ours, err := learner.Score(ctx, batch, lm.Policy, temperature)
		for i, logProb := range slices.Concat(ours...) {
			gap += math.Abs(float64(logProb-theirs[i])) / float64(len(theirs))
		}
		return gap, err
	}
	gap, err := gapAt(r.Temperature)
	if err != nil {
		return err
	}
	raw, err := gapAt(1)
	if err != nil {
		return err
	}
	switch {
	case r.Temperature != 1 && raw < gap/2 && raw <= widestGap: // a smaller lead may be rounding
		return fmt.Errorf("%s returns log-probabilities that ignore the temperature: "+
			"start vLLM with --logprobs-mode processed_logprobs, or set temperature=1", s.URL)
	case !(gap <= widestGap):
		return fmt.Errorf("%s does not hold the model that is being trained: "+
			"a token's log-probability under its model %q is off by %.2f on average. "+
			"Serve the same weights, unquantised; forage export writes those of a run", s.URL, s.Brief(s.base), gap)
	}
	return nil
}
