package model

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/transformer"
	"github.com/forage/forage/model/lm"
)

// criticDir holds the critic within a saved model.
const criticDir = "critic"

var errNoCritic = errors.New("the model was loaded without a critic: load it with Training.Critic")

// loadCritic starts from the same weights as the policy, under a head that says 0.
func (m *Model) loadCritic(loader *device.Team, start transformer.Source, dtype dtypes.DType) {
	t := m.options.Training
	if t.Resume != "" {
		if _, err := os.Stat(filepath.Join(t.Resume, criticDir)); errors.Is(err, fs.ErrNotExist) {
			panic(fmt.Errorf("%s was saved without a critic, so training with a critic cannot resume from it", t.Resume))
		}
	}
	trunk := m.policy.Map((*transformer.Weights).CloneLayout)
	if t.LoRARank > 0 {
		trunk = m.reference.Map(t.adapt)
		start = transformer.Untrained(t.Seed.Derive(criticDir))
	}
	m.critic = trunk.Map((*transformer.Weights).WithValueHead)
	m.criticOptimiser = m.startTraining(loader, m.critic, criticDir, dtype, withZeroValueHead(start))
}

func withZeroValueHead(trunk transformer.Source) transformer.Source {
	return func(programs *device.Programs, spec checkpoint.Spec) *device.Buffer {
		if transformer.IsValueHead(spec) {
			return device.Upload(programs.Device, make([]float32, spec.Size()), spec.Dims...)
		}
		return trunk(programs, spec)
	}
}

// Values implements lm.Critic.
func (m *Model) Values(ctx context.Context, batch []lm.Sequence) (_ [][]float32, err error) {
	m.weightsInUse.RLock()
	defer m.weightsInUse.RUnlock()
	if m.isClosed {
		return nil, errClosed
	}
	if m.critic == nil {
		return nil, errNoCritic
	}
	defer device.Catch(&err)
	return m.learner.Values(ctx, m.critic, batch), nil
}

// UpdateValues implements lm.Critic. If it fails, the critic is unchanged.
func (m *Model) UpdateValues(ctx context.Context, batch []lm.Sequence, clip, learningRate float64) (update lm.ValueUpdate, err error) {
	if m.critic == nil {
		return update, errNoCritic
	}
	err = m.step(m.criticOptimiser, func() {
		m.makeRoom(m.critic)
		update = m.learner.AccumulateValues(ctx, m.criticOptimiser, batch, clip)
		update.GradientNorm = m.criticOptimiser.Step(learningRate)
	})
	return update, err
}
