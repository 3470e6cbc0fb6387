package model

import (
	"context"
	"errors"

	"github.com/forage/forage/model/lm"
)

var errNoReference = errors.New("the model was loaded without a reference model: load it with Training.Reference or LoRA")

// Frozen returns a sampler of the reference model, which is the policy as it started. It shares the policy's slots and cache.
// Under full tuning it needs Training.Reference.
func (m *Model) Frozen() lm.Sampler { return referenceSampler{m} }

type referenceSampler struct{ *Model }

func (s referenceSampler) Sample(ctx context.Context, r lm.Request) ([]lm.Completion, error) {
	switch {
	case s.reference == nil:
		return nil, errNoReference
	case s.reference[0] == s.policy[0]:
		return s.sample(ctx, r, lm.Policy)
	}
	return s.sample(ctx, r, lm.Reference)
}

// WarmUpFrozen is WarmUpSampling for Frozen. Only under LoRA do the two need different programs.
func (m *Model) WarmUpFrozen() error {
	if m.reference == nil {
		return errNoReference
	}
	return m.warmUpEngine(lm.Reference)
}
