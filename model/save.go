package model

import (
	"os"
	"path/filepath"

	"github.com/gomlx/compute/dtypes"

	"github.com/forage/forage/internal/device"
	"github.com/forage/forage/model/internal/checkpoint"
)

// Save writes the trained weights and the optimiser's state into an existing folder, which
// Find and Training.Resume both take. It is a float32 Hugging Face checkpoint, or under
// LoRA a PEFT adapter that names its base model. A critic gets a folder inside.
func (m *Model) Save(dir string) error {
	return m.train(func() {
		m.savePolicy(dir)
		device.Check(m.optimiser.SaveMoments(filepath.Join(dir, optimiserFile)))
		if m.critic != nil {
			m.saveCritic(filepath.Join(dir, criticDir))
		}
	})
}

func (m *Model) saveCritic(dir string) {
	device.Check(os.MkdirAll(dir, 0o755))
	device.Check(m.criticOptimiser.SaveWeights(filepath.Join(dir, m.options.Training.weightsFile()), checkpoint.Layout{}))
	device.Check(m.criticOptimiser.SaveMoments(filepath.Join(dir, optimiserFile)))
}

// SavePolicy is Save without the optimiser's state or the critic.
func (m *Model) SavePolicy(dir string) error { return m.train(func() { m.savePolicy(dir) }) }

func (m *Model) savePolicy(dir string) {
	c, t := m.checkpoint, m.options.Training
	layout := c.storedLayout()
	if t.LoRARank > 0 {
		// A server finds an adapter's modules by the class that the config names, and passes over any other name in silence.
		layout = checkpoint.Layout{IsNested: c.config.IsNested}
		device.Check(checkpoint.WriteAdapter(dir, c.name, c.revision, t.LoRARank, t.LoRAAlpha, m.policy[0].AdaptedModules()))
		device.Check(checkpoint.WriteYaRN(dir, c.config))
	} else {
		device.Check(c.companions().Write(dir, dtypes.Float32))
	}
	device.Check(m.optimiser.SaveWeights(filepath.Join(dir, t.weightsFile()), layout))
}
