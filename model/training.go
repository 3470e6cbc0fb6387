package model

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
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

	// Reference keeps a copy of the starting weights, to score under. LoRA needs no copy.
	Reference bool
	// Resume is a folder written by Save, from the same checkpoint and settings.
	Resume string
}

func (m *Model) loadForTraining(loader *device.Programs, start transformer.Source, dtype dtypes.DType) {
	t, d := m.training, loader.Device
	trained, weightsFile := start, checkpoint.WeightsFile
	switch {
	case t.LoRARank > 0:
		m.reference, m.policy = m.policy, m.policy.WithAdapter(t.LoRARank, t.LoRAAlpha)
		weightsFile = checkpoint.AdapterWeightsFile
		trained = func(spec checkpoint.Spec) *device.Buffer {
			return device.Upload(d, transformer.Initial(spec, t.Seed), spec.Dims...)
		}
	case t.Reference:
		m.reference = transformer.New(m.policy.Config, m.policy.Tokens)
		m.reference.Rotary = m.policy.Rotary
	}
	if m.reference != nil {
		transformer.Load(loader, m.reference.Base(), start, dtype)
	}
	if t.Resume != "" {
		tensors, err := checkpoint.OpenTensors(filepath.Join(t.Resume, weightsFile))
		device.Check(err)
		trained = transformer.Stored(d, tensors)
	}
	transformer.Load(loader, m.policy.Trained(), trained, dtype)
	m.optimiser = learner.NewOptimiser(d, m.policy, trained, t.AdamW, t.MaxGradientNorm)
	if t.Resume != "" {
		device.Check(m.optimiser.RestoreMoments(filepath.Join(t.Resume, optimiserFile)))
	}
}

// Update implements lm.Learner. If it is cancelled, or refuses the batch or its gradient, the
// weights are unchanged.
func (m *Model) Update(ctx context.Context, batch []lm.Sequence, o lm.Objective, learningRate float64) (update lm.Update, err error) {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	err = m.attempt(func() {
		update = m.learner.Accumulate(ctx, m.optimiser, batch, o)
		update.GradientNorm = m.optimiser.Step(learningRate)
		m.engine.Forget()
	})
	if err != nil {
		// If the device has failed this fails too, and the first error is the one that says why.
		_ = m.attempt(func() { m.optimiser.ClearGradient() })
	}
	return update, err
}

// WarmUpTraining compiles all that Score and Update can need for an objective, and tries
// the largest micro-batch, so that a shortage of memory shows before the first step.
func (m *Model) WarmUpTraining(o lm.Objective) error {
	return m.train(func() {
		scored := []*transformer.Weights{m.policy}
		if m.reference != nil {
			scored = append(scored, m.reference)
		}
		m.learner.WarmUp(m.optimiser, o, scored...)
	})
}

// Save writes the trained weights and the optimiser's state into an existing folder, which
// Find and Training.Resume both take. It is a float32 Hugging Face checkpoint, or under
// LoRA a PEFT adapter that names its base model.
func (m *Model) Save(dir string) error {
	return m.train(func() {
		c, weightsFile := m.checkpoint, checkpoint.WeightsFile
		if t := m.training; t.LoRARank > 0 {
			weightsFile = checkpoint.AdapterWeightsFile
			device.Check(checkpoint.WriteAdapter(dir, c.name, c.revision, t.LoRARank, t.LoRAAlpha))
		} else {
			device.Check(checkpoint.WriteCompanions(c.dir, dir, dtypes.Float32, c.EndTokens))
		}
		device.Check(m.optimiser.SaveWeights(filepath.Join(dir, weightsFile)))
		device.Check(m.optimiser.SaveMoments(filepath.Join(dir, optimiserFile)))
	})
}

// train runs work with the weights to itself.
func (m *Model) train(work func()) error {
	m.weightsInUse.Lock()
	defer m.weightsInUse.Unlock()
	return m.attempt(work)
}

func (m *Model) attempt(work func()) (err error) {
	if m.optimiser == nil {
		return errors.New("the model was not loaded for training")
	}
	defer device.Catch(&err)
	work()
	return nil
}
