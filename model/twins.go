package model

import (
	"fmt"

	"github.com/forage/forage/model/internal/checkpoint"
	"github.com/forage/forage/model/internal/twins"
)

// checkCuDNN compares each cuDNN call with its portable twin, on heads like the model's.
func (d *Device) checkCuDNN(c checkpoint.Config) error {
	if err := twins.Compare(d.group[0], twins.CuDNN, c.Heads, c.KVHeads, c.HeadDim); err != nil {
		return fmt.Errorf("cuDNN's attention cannot be trusted on the %s: %w. To use the portable attention, set engine.attention=portable", d.Name(), err)
	}
	return nil
}
