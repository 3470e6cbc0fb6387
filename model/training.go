package model

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/internal/progress"
	"github.com/forage/forage/kernels"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/learner"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

const optimiserFile = "optimizer.safetensors"

// Training says what is trained, and how.
type Training struct {
	AdamW           kernels.AdamW
	MaxGradientNorm float64 // 0 is no clipping

	// LoRARank, if not 0, freezes the model and trains an adapter on each projection.
	LoRARank  int
	LoRAAlpha float64
	Seed      lm.Seed // of the adapter's first values

	// Reference keeps a copy of the starting weights as the reference model. LoRA needs no copy.
	Reference bool
	// Critic adds a value head on a second copy of the starting weights, or under LoRA on a second adapter.
	Critic bool
	// Resume is a folder written by Save, from the same checkpoint and settings.
	Resume string
}

func (t *Training) adapt(w *transformer.Weights) *transformer.Weights {
	return w.WithAdapter(t.LoRARank, t.LoRAAlpha)
}

func (m *Model) loadForTraining(loader *device.Team, start transformer.Source, dtype dtypes.DType) {
	t, trained := m.options.Training, start
	switch {
	case t.LoRARank > 0:
		m.reference = m.policy
		m.policy = m.reference.Map(t.adapt)
		trained = transformer.Untrained(t.Seed)
	case t.Reference:
		m.reference = m.policy.Map((*transformer.Weights).CloneLayout)
	}
	if m.reference != nil {
		m.reference.Load(loader, (*transformer.Weights).Base, start, dtype)
	}
	m.optimiser = m.startTraining(loader, m.policy, "", dtype, trained)
	if t.Critic {
		m.loadCritic(loader, start, dtype)
	}
}

// startTraining loads the trained tensors from source or, on resuming, from a folder within what was saved.
func (m *Model) startTraining(
	loader *device.Team, copies transformer.Copies, folder string, dtype dtypes.DType, source transformer.Source,
) *learner.Optimiser {
	t := m.options.Training
	if t.Resume != "" {
		tensors, err := checkpoint.OpenTensors(filepath.Join(t.Resume, folder, t.weightsFile()))
		device.Check(err)
		source = transformer.Stored(tensors)
	}
	copies.Load(loader, (*transformer.Weights).Trained, source, dtype)
	rule := learner.Rule{AdamW: t.AdamW, MaxNorm: t.MaxGradientNorm, Offloaded: m.options.ParkOptimizer}
	optimiser := learner.NewOptimiser(loader, copies, source, rule)
	if t.Resume != "" {
		if err := optimiser.RestoreMoments(filepath.Join(t.Resume, folder, optimiserFile)); err != nil {
			optimiser.Free()
			panic(err)
		}
	}
	return optimiser
}

func (t *Training) weightsFile() string {
	if t.LoRARank > 0 {
		return checkpoint.AdapterWeightsFile
	}
	return checkpoint.WeightsFile
}

// Update implements lm.Learner. If it is cancelled, or refuses the batch or its gradient, the
// weights are unchanged.
func (m *Model) Update(ctx context.Context, batch []lm.Sequence, o lm.Objective, learningRate float64) (update lm.Update, err error) {
	err = m.step(m.optimiser, func() {
		device.Check(m.checkUse(o.Temperature))
		m.makeRoom(m.policy)
		update = m.learner.Accumulate(ctx, m.optimiser, batch, o)
		update.GradientNorm = m.optimiser.Step(learningRate)
	})
	return update, err
}

// step is train for work that leaves a gradient behind if it fails.
func (m *Model) step(optimiser *learner.Optimiser, work func()) error {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	err := m.attempt(work)
	if err != nil {
		// If the device has failed this fails too, and the first error is the one that says why.
		_ = m.attempt(optimiser.DropGradient)
	}
	return err
}

// WarmUpTraining compiles all that scoring and updating can need for an objective. On a GPU it tries
// the largest micro-batch, so that a shortage of memory shows before the first step.
func (m *Model) WarmUpTraining(o lm.Objective) error {
	defer progress.Wait("Preparing to train").End()
	return m.train(func() {
		if !m.device.IsGPU() { // where a shortage gives no error to report: the system kills the process
			m.warmUp(m.learner.Compile(), o, m.makeRoom)
			return
		}
		m.withoutCaches(func() { m.warmUp(m.learner.Compile(), o, func(transformer.Copies) {}) })
		m.warmUp(m.learner.Try(), o, m.makeRoom)
	})
}

func (m *Model) warmUp(stage learner.WarmUp, o lm.Objective, makeRoom func(trained transformer.Copies)) {
	stage.Score(m.policy)
	if m.reference != nil {
		stage.Score(m.reference)
	}
	if m.critic != nil {
		stage.Values(m.critic)
		makeRoom(m.critic)
		stage.ValueUpdate(m.criticOptimiser)
	}
	makeRoom(m.policy)
	stage.Update(m.optimiser, o)
}

// train runs work with the weights to itself.
func (m *Model) train(work func()) error {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	return m.attempt(work)
}

func (m *Model) attempt(work func()) (err error) {
	if m.isClosed {
		return errClosed
	}
	if m.optimiser == nil {
		return errors.New("the model was not loaded for training: load it with Options.Training")
	}
	defer device.Catch(&err)
	work()
	return nil
}
