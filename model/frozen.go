package model

import (
	"context"
	"errors"

	"github.com/forage/forage/model/lm"
)

var errNoReference = errors.New("the model was loaded without a reference, so its starting weights are gone")

// Frozen returns a sampler of the starting weights, which shares the policy's slots and cache.
// Under full tuning it needs Training.Reference.
func (m *Model) Frozen() lm.Sampler { return frozen{m} }

type frozen struct{ *Model }

func (f frozen) Sample(ctx context.Context, r lm.Request) ([]lm.Completion, error) {
	switch {
	case f.reference == nil:
		return nil, errNoReference
	case f.reference[0] == f.policy[0]:
		return f.sample(ctx, r, lm.Policy)
	}
	return f.sample(ctx, r, lm.Reference)
}

// WarmUpFrozen is WarmUpSampling for Frozen. Only under LoRA do the two need different programs.
func (m *Model) WarmUpFrozen() error {
	if m.reference == nil {
		return errNoReference
	}
	return m.warmUpEngine(lm.Reference)
}
