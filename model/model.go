// Package model loads a Hugging Face checkpoint onto a device, samples from it and trains it.
// It is the only owner of device memory.
package model

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/forage/forage/internal/affinity"
	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/model/internal/engine"
	"github.com/forage/forage/model/internal/learner"
	"github.com/forage/forage/model/internal/selfcheck"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// A Model implements lm.Sampler and lm.Learner on one set of weights, and lm.Critic on
// another. It is safe for concurrent use: an update waits for the samples in progress.
type Model struct {
	device     *Device
	checkpoint *Checkpoint
	options    Options

	policy, reference transformer.Copies
	engines           []*engine.Engine // by rank
	trees             affinity.Table
	learner           *learner.Learner
	optimiser         *learner.Optimiser

	critic          transformer.Copies
	criticOptimiser *learner.Optimiser

	weightsInUse sync.RWMutex
	isClosed     bool
}

// Load puts a checkpoint on a device. The checkpoint must stay open as long as the model.
func Load(d *Device, c *Checkpoint, o Options) (*Model, error) {
	return load(d, c, c.layout(), c.source(), o)
}

func load(d *Device, c *Checkpoint, layout *transformer.Weights, source transformer.Source, o Options) (_ *Model, err error) {
	s, err := o.settle(layout.Config, Pool{Name: d.Name(), IsGPU: d.IsGPU()})
	if err != nil {
		return nil, err
	}
	if k := s.engine.Kernels; needsSelfCheck(k, s.dtype) {
		heads := selfcheck.Heads{Count: layout.Config.Heads, KVCount: layout.Config.KVHeads, Dim: layout.Config.HeadDim}
		if err := d.checkKernels(k, heads, selfcheck.ForLanguage); err != nil {
			return nil, err
		}
	}

	// At such lengths attention takes far longer than page faults do, and a heap that only grows would outgrow the plan.
	if !d.IsGPU() && s.learner.MicroBatch > 32768 {
		device.ReturnLargeBlocks()
	}

	m := &Model{device: d, checkpoint: c, options: o}
	defer func() {
		if err != nil {
			m.Close()
		}
	}()
	defer device.Catch(&err)
	for rank, one := range d.group {
		m.policy = append(m.policy, layout.CloneLayout())
		m.policy[rank].LoadRotary(one, o.Context)
	}
	loader := d.group.Team(s.engine.Kernels)
	if o.Training == nil {
		m.policy.Load(loader, (*transformer.Weights).Base, source, s.dtype)
		m.reference = m.policy
	} else {
		m.loadForTraining(loader, source, s.dtype)
	}
	s.learner.Deterministic, s.engine.Deterministic = d.deterministic, d.deterministic
	m.learner = learner.New(d.group, s.learner)
	vocabulary := engine.Vocabulary{Bytes: c.Tokenizer.Bytes, EndTokens: c.EndTokens}
	for rank, one := range d.group {
		var reference *transformer.Weights
		if m.reference != nil {
			reference = m.reference[rank]
		}
		m.engines = append(m.engines, engine.New(one, m.policy[rank], reference, vocabulary, s.engine))
	}
	d.tenants.Store(m, true)
	return m, nil
}

// Sample implements lm.Sampler.
func (m *Model) Sample(ctx context.Context, r lm.Request) ([]lm.Completion, error) {
	return m.sample(ctx, r, lm.Policy)
}

// sample keeps a tree on one device. They take new trees in turn, unless the order of arrival must not matter.
func (m *Model) sample(ctx context.Context, r lm.Request, under lm.Weights) ([]lm.Completion, error) {
	m.weightsInUse.RLock()
	defer m.weightsInUse.RUnlock()
	if err := m.checkUse(r.Temperature); err != nil {
		return nil, err
	}
	ticket := uint64(r.Tree)
	if !m.device.deterministic {
		ticket = m.trees.Ticket(ticket)
	} else if ticket == 0 && len(r.Seeds) > 0 {
		ticket = uint64(r.Seeds[0])
	}
	return m.engines[ticket%uint64(len(m.engines))].Sample(ctx, r, under)
}

var errClosed = errors.New("the model has been closed")

// checkUse refuses a closed model, and a temperature under which the logits would overflow.
func (m *Model) checkUse(temperature float64) error {
	switch {
	case m.isClosed:
		return errClosed
	case temperature > 0 && temperature < 1e-6:
		return fmt.Errorf("the temperature is %v, and must be 0 or at least 1e-6", temperature)
	}
	return nil
}

// TokensComputed returns how many tokens have been prefilled so far, and how many sampled.
func (m *Model) TokensComputed() (prefilled, sampled int64) {
	for _, e := range m.engines {
		p, s := e.Tokens()
		prefilled += p
		sampled += s
	}
	return prefilled, sampled
}

// Forget drops the cached prefixes, as Update does. What is cached decides how a sample is rounded.
func (m *Model) Forget() {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	for _, e := range m.engines {
		e.Forget()
	}
}

// Score implements lm.Learner.
func (m *Model) Score(ctx context.Context, batch []lm.Sequence, under lm.Weights, temperature float64) (_ [][]float32, err error) {
	m.weightsInUse.RLock()
	defer m.weightsInUse.RUnlock()
	if err := m.checkUse(temperature); err != nil {
		return nil, err
	}
	weights := m.policy
	if under == lm.Reference {
		if m.reference == nil {
			return nil, errNoReference
		}
		weights = m.reference
	}
	defer device.Catch(&err)
	return m.learner.Score(ctx, weights, batch, temperature), nil
}

// WarmUpSampling allocates the cache and compiles all that Sample can need.
// Without it, each program is compiled when it is first needed.
func (m *Model) WarmUpSampling() error { return m.warmUpEngine(lm.Policy) }

func (m *Model) warmUpEngine(under lm.Weights) (err error) {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	if m.isClosed {
		return errClosed
	}
	defer device.Catch(&err)
	defer progress.Wait("Preparing to sample").End()
	m.device.group.Each(func(rank int) { m.engines[rank].WarmUp(under) })
	return nil
}

// WarmUpScoring compiles all that Score can need under the policy, for a model that is not trained.
func (m *Model) WarmUpScoring() (err error) {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	if m.isClosed {
		return errClosed
	}
	defer device.Catch(&err)
	defer progress.Wait("Preparing to score").End()
	m.withoutCaches(func() { m.learner.Compile().Score(m.policy) })
	return nil
}

// Close frees the model's device memory.
func (m *Model) Close() {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	if m.isClosed {
		return
	}
	m.isClosed = true
	m.device.tenants.Delete(m)
	for _, e := range m.engines {
		e.Close()
	}
	m.engines = nil
	for _, optimiser := range []*learner.Optimiser{m.optimiser, m.criticOptimiser} {
		if optimiser != nil {
			optimiser.Free()
		}
	}
	for rank := range m.device.group {
		device.Free(m.tensors(rank)...)
	}
}
