// Package model loads a Hugging Face checkpoint onto a device, samples from it and trains it.
// It is the only owner of device memory.
package model

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/engine"
	"github.com/forage/forage/model/internal/learner"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// Options says how a model is run. Only Context is required. Apart from Precision and
// Training they change speed and memory, and not results.
type Options struct {
	Context     int    // the longest sequence, in tokens
	Precision   string // of products: float32, or bfloat16, the default on a GPU
	Slots       int    // sequences sampled at once; 1 by default
	DecodeChunk int    // tokens sampled between chances to start a new sequence; 8 by default
	MicroBatch  int    // the most tokens scored or trained at once; never less than Context
	NoSharing   bool   // score and train each sequence alone, even where they share a prefix

	Training *Training // nil for a model that is only sampled and scored
}

// A Model implements lm.Sampler and lm.Learner on one set of weights, and lm.Critic on
// another. It is safe for concurrent use: an update waits for the samples in progress.
type Model struct {
	checkpoint *Checkpoint
	training   *Training

	policy, reference *transformer.Weights
	engine            *engine.Engine
	learner           *learner.Learner
	optimiser         *learner.Optimiser

	critic          *transformer.Weights
	criticOptimiser *learner.Optimiser

	weightsInUse sync.RWMutex
}

// Load puts a checkpoint on a device. The checkpoint must stay open as long as the model.
func Load(d *Device, c *Checkpoint, o Options) (*Model, error) {
	loader := d.device.Programs()
	return load(d, c, c.layout(), c.source(loader), loader, o)
}

func load(d *Device, c *Checkpoint, layout *transformer.Weights, source transformer.Source, loader *device.Programs, o Options) (_ *Model, err error) {
	if o.Precision == "" && d.IsGPU() {
		o.Precision = "bfloat16"
	}
	dtype, err := parsePrecision(cmp.Or(o.Precision, "float32"))
	switch {
	case err != nil:
		return nil, err
	case dtype == dtypes.Float16:
		return nil, errors.New("float16 overflows in training: compute in bfloat16 or float32")
	case o.Context < 2 || o.Slots < 0 || o.DecodeChunk < 0:
		return nil, errors.New("a model needs a context of 2 tokens or more, and no negative size")
	}

	m := &Model{checkpoint: c, training: o.Training, policy: layout}
	defer func() {
		if err != nil {
			m.Close()
		}
	}()
	defer device.Catch(&err)
	layout.LoadRotary(d.device, o.Context)
	if o.Training == nil {
		transformer.Load(loader, layout.Base(), source, dtype)
		m.reference = layout
	} else {
		m.loadForTraining(loader, source, dtype)
	}
	m.learner = learner.New(d.device, learner.Options{Context: o.Context, MicroBatch: max(o.MicroBatch, o.Context), NoSharing: o.NoSharing})
	m.engine = engine.New(d.device, m.policy, m.reference,
		engine.Vocabulary{Bytes: c.Tokenizer.Bytes, EndTokens: c.EndTokens},
		engine.Options{Slots: cmp.Or(o.Slots, 1), Context: o.Context, DecodeChunk: cmp.Or(o.DecodeChunk, 8), Deterministic: d.deterministic})
	return m, nil
}

func parsePrecision(name string) (dtypes.DType, error) {
	dtype, known := map[string]dtypes.DType{"float32": dtypes.Float32, "bfloat16": dtypes.BFloat16, "float16": dtypes.Float16}[name]
	if !known {
		return dtype, fmt.Errorf("unknown precision %q: use float32 or bfloat16", name)
	}
	return dtype, nil
}

// Sample implements lm.Sampler.
func (m *Model) Sample(ctx context.Context, r lm.Request) ([]lm.Completion, error) {
	m.weightsInUse.RLock()
	defer m.weightsInUse.RUnlock()
	return m.engine.Sample(ctx, r, lm.Policy)
}

// TokensComputed returns how many tokens have been prefilled so far, and how many sampled.
func (m *Model) TokensComputed() (prefilled, sampled int64) { return m.engine.Tokens() }

// Forget drops the cached prefixes, as Update does. What is cached decides how a sample is rounded.
func (m *Model) Forget() {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	m.engine.Forget()
}

// Score implements lm.Learner.
func (m *Model) Score(ctx context.Context, batch []lm.Sequence, under lm.Weights, temperature float64) (_ [][]float32, err error) {
	m.weightsInUse.RLock()
	defer m.weightsInUse.RUnlock()
	weights := m.policy
	if under == lm.Reference {
		if weights = m.reference; weights == nil {
			return nil, errNoReference
		}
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
	defer device.Catch(&err)
	m.engine.WarmUp(under)
	return nil
}

// Close frees the model's device memory.
func (m *Model) Close() {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	if m.engine != nil {
		m.engine.Close()
		m.engine = nil
	}
	for _, optimiser := range []*learner.Optimiser{m.optimiser, m.criticOptimiser} {
		if optimiser != nil {
			optimiser.Free()
		}
	}
	for _, weights := range []*transformer.Weights{m.policy, m.reference, m.critic} {
		if weights != nil {
			weights.Free()
		}
	}
}
